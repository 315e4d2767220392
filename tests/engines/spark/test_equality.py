"""Bytes, sets, repeated keys and saved rows on Spark."""

import pyarrow as pa

from tests.engines.spark.test_agreement import agreed
from tests.support.dynamodb import write_export


def test_the_engines_agree(engine, tmp_path):
    tags = [{"SS": ["a", "b"]}, {"L": [{"S": "a"}, {"S": "b"}]}, {"NULL": True}, {"NULL": True}, {"NULL": True}]
    rows = zip([1, 2, 3, 3, 4], tags, ["0", "0", "9.999", "20", "0"], "SSSSB", strict=True)
    items = [{"id": {"N": str(key)}, "tags": own, "v": {"N": v}, "x": {tag: "/wA="}} for key, own, v, tag in rows]
    right = pa.table(
        {"id": [1, 2, 3, 3, 4], "tags": [["b", "a"]] * 2 + [None] * 3, "v": [0, 0, 10, 20.001, 0], "x": ["/wA= "] * 5}
    )
    rules = [{"path": "v", "tolerance": "0.01"}, {"path": "x", "trim": True}]
    summary = agreed(engine, write_export(tmp_path, [items[:3], items[3:]]), right, keys="id", rules=rules)
    assert (summary["equal"], summary["tolerated"], summary["column_changes"]) == (3, 2, {"tags": 1, "x": 1})
