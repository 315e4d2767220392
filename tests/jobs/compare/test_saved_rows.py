"""The rows of a result are the source's own values and types."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_megadiff import JobError, compare


def rows(table):
    return sorted((tuple(row.values()) for row in table.to_arrow().to_pylist()), key=str)


def test_rules_change_what_is_compared_and_not_the_rows(tmp_path):
    left = pa.table({"id": [1, 3], "name": [" Al ", "Cy "]})
    right = pa.table({"id": pa.array([1, 4], pa.int32()), "name": ["Bo ", " Di"]})
    result = compare(left, right, keys="id", rules=[{"path": "name", "trim": True}], out=tmp_path)
    assert result.left_only.to_arrow() == pq.read_table(tmp_path / "left_only") == left[1:]
    assert result.right_only.to_arrow() == pq.read_table(tmp_path / "right_only") == right[1:]
    assert rows(result.changes.select("left", "right")) == [('"Al"', '"Bo"')]
    assert rows(result.side_by_side) == [
        *[("changed", 1, " Al ", "Bo "), ("left_only", 3, "Cy ", None), ("right_only", 4, None, " Di")]
    ]


def test_each_side_keeps_its_own_types_and_spellings(diff):
    typed = pa.table(
        {
            "id": [7],
            "price": [Decimal("1.50")],
            "day": [date(2024, 12, 25)],
            "at": [datetime(2024, 5, 1, tzinfo=UTC)],
            "ratio": pa.array([0.1], pa.float32()),
            "tags": [[{"raw": b"\xff", "n": None}]],
        }
    )
    cells = ("8", "1.5", "25/12/2024", "2024-05-01 02:00+02:00", "1e0", "[ ]")
    result = diff(typed, f"{','.join(typed.column_names)}\n{','.join(cells)}\n", keys="id")
    assert (result.left_only.to_arrow(), rows(result.right_only)) == (typed, [cells])
    assert [row[1] for row in rows(result.side_by_side)] == ["7", "8"]
    result = diff(typed, [{"id": 8, "at": cells[3], "tags": [{"n": None}]}], keys="id")
    assert result.left_only.to_arrow() == typed
    assert rows(result.right_only.select("at", "tags")) == [(f'"{cells[3]}"', '[{"n":null}]')]
    wider = pa.table({"id": [8], "ratio": [0.1], "day": [datetime(2024, 1, 1)]})
    assert diff(typed, wider).left_only.to_arrow() == typed.select(["id", "day", "ratio"])


@pytest.mark.parametrize("keys", [[], ["name"]])
def test_rows_that_the_rules_make_alike_cancel_and_keep_their_spellings(keys):
    left, right = pa.table({"name": ["a ", " a", "b ", " b", "b"]}), pa.table({"name": ["a", "a  ", "a", "b"]})
    result = compare(left, right, keys=keys, rules=[{"path": "name", "trim": True}])
    assert (result.summary.equal, rows(result.left_only)) == (3, [(" b",), ("b ",)])
    assert rows(result.right_only) in ([("a",)], [("a  ",)])


def test_masked_ignored_and_unlisted_fields_stay_out(tmp_path):
    person = {"name": " Al ", "ssn": "SECRET"}
    text = '{"name": " Al ", "ssn": "SECRET"}'
    columns = {"id": 1, "m": "SECRET ", "p": person, "q": person, "j": text, "k": text, "i": "SECRET", "u": "SECRET"}
    rules = [{"path": "*", "trim": True}, *({"path": path, "as": "json"} for path in "jk")]
    rules += [{"path": path, "mask": True} for path in ("m", "p.ssn", "j.ssn")]
    left = pa.Table.from_pylist([columns])
    result = compare(left, left[:0], fields=list("mpqjki"), rules=rules, ignore=["i", "q.ssn", "k.ssn"], out=tmp_path)
    masked = '{"name":" Al ","ssn":"<masked>"}'
    assert rows(result.left_only) == [('"<masked>"', masked, {"name": " Al "}, masked, '{"name":" Al "}')]


def test_an_empty_list_of_fields_is_refused(diff):
    with pytest.raises(JobError, match="'fields' is empty"):
        diff("id,v\n1,a\n", "id,v\n1,b\n", keys="id", fields=[])
    assert diff("id,v\n1,a\n", "id,v\n1,b\n", keys="id", ignore="*").matches


def test_a_key_inside_a_column_that_is_not_compared(diff):
    rules = [{"path": "meta", "trim": True}]
    result = diff([{"meta": {"id": "a ", "x": 1}}], [{"meta": {"id": "b"}}], keys="meta.id", ignore="*", rules=rules)
    assert rows(result.left_only) == [('"a "',)]
