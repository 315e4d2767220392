"""Sparse documents, whose rare fields travel packed, give the same result on both engines."""

import json
import random

import pytest

from airflow_provider_megadiff import compact, compare
from tests.engines.spark.test_agreement import agreed

VALUES = [[1, 2, 2.5], ["a", " a", None], [{"pin": 1}, {"pin": 2}]]


def write_documents(folder, seeds):
    """Write a file for each seed. Keys repeat, and some are long enough to be hashed another way."""
    folder.mkdir()
    for seed in seeds:
        chance, lines = random.Random(seed), []
        for _ in range(150):
            fields = {f"f{n}": chance.choice(VALUES[n % len(VALUES)]) for n in chance.sample(range(70), 2)}
            lines.append(json.dumps({"id": "k" * chance.randrange(100)} | fields))
        (folder / f"{seed}.jsonl").write_text("\n".join(lines))
    return {"type": "json", "path": str(folder)}


@pytest.mark.parametrize("keys", [["id"], []])
def test_compare(engine, tmp_path, keys):
    left, right = write_documents(tmp_path / "left", [1, 2]), write_documents(tmp_path / "right", [2, 3])
    rules = [{"path": "*", "trim": True}, {"path": "f2.pin", "mask": True}]
    summary = agreed(engine, left, right, keys=keys, rules=rules)
    assert 150 <= summary["equal"] < 300


def test_compact(engine, tmp_path):
    source = write_documents(tmp_path / "rows", [1, 2]) | {"steps": [{"type": "tag", "primary_key": ["id"]}]}
    for folder, own in (("spark", engine), ("embedded", "embedded")):
        compact(sources=[source], sink={"type": "parquet", "path": str(tmp_path / folder)}, engine=own)
    assert compare(tmp_path / "spark", tmp_path / "embedded").matches
