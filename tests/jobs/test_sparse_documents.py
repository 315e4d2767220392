"""Sparse documents are stored the same whether their rare fields travel packed or each has a column."""

import json
import random
from pathlib import Path

import fastavro
import pyarrow.parquet as pq
import pytest

from airflow_provider_megadiff import compact, compare, ingest
from airflow_provider_megadiff.jobs.compact import run as compaction
from airflow_provider_megadiff.stores.dynamodb.encoding import decode_items
from airflow_provider_megadiff.values import sparse
from tests.support.dynamodb import write_export

KINDS = [[1, 12, 300], [1.5, 2], ["", "é"], [True, None], [[1], []], [{"a": 1}, {"b": "x"}], [1, "1"], [None]]
TAG = [{"type": "tag", "primary_key": ["id"]}]


def write_documents(path, seed, ids):
    chance = random.Random(seed)
    with path.open("w") as file:
        for key in ids:
            fields = {f"z{n}": chance.choice(KINDS[n % len(KINDS)]) for n in chance.sample(range(70), 2)}
            file.write(f"{json.dumps({'id': key} | fields)}\n")
    return str(path)


def read_parts(folder):
    """Read a dataset as another tool would: its schema and its rows."""
    [part] = Path(folder).glob("part-*")
    if part.suffix == ".jsonl":
        return part.read_bytes()
    if part.suffix == ".parquet":
        return pq.read_schema(part), pq.read_table(part).to_pylist()
    with part.open("rb") as file:
        reader = fastavro.reader(file)
        return reader.writer_schema, list(reader)


def stop_packing(monkeypatch):
    monkeypatch.setattr(sparse, "is_rare", lambda *_: False)
    monkeypatch.setattr(compaction, "MIN_PACKED_COLUMNS", 10**6)


@pytest.mark.parametrize("sink", ["parquet", "avro", "jsonl"])
def test_ingest_stores_the_same_rows(tmp_path, monkeypatch, sink):
    source = write_documents(tmp_path / "rows.jsonl", sink, range(300))
    ingest(source=source, sink={"type": sink, "path": str(tmp_path / "packed"), "verify": True})
    assert compare(source, str(tmp_path / "packed"), keys="id").matches
    stop_packing(monkeypatch)
    ingest(source=source, sink={"type": sink, "path": str(tmp_path / "plain")})
    assert read_parts(tmp_path / "packed") == read_parts(tmp_path / "plain")


def test_compact_keeps_the_same_rows(tmp_path, monkeypatch):
    first = write_documents(tmp_path / "first.jsonl", 1, [number // 3 for number in range(600)])
    second = write_documents(tmp_path / "second.jsonl", 2, range(150, 400))
    sources = [{"type": "json", "path": path, "steps": TAG} for path in (first, second)]
    for _ in range(2):  # the second run also looks for keys that it would delete
        assert compact(sources=sources, sink={"type": "parquet", "path": str(tmp_path / "packed")}).rows_written == 400
    stop_packing(monkeypatch)
    compact(sources=sources, sink={"type": "parquet", "path": str(tmp_path / "plain")})
    assert read_parts(tmp_path / "packed") == read_parts(tmp_path / "plain")


def test_dynamodb_items_keep_their_rare_attributes_and_sets(tmp_path):
    items = [{"id": {"N": str(n)}, f"a{n % 80}": {"SS": ["x", "y"]} if n % 80 == 3 else {"N": "1"}} for n in range(160)]
    rows = [{"id": n, f"a{n % 80}": ["y", "x"] if n % 80 == 3 else 1 + (n == 5)} for n in range(160)]
    (tmp_path / "rows.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    summary = compare(write_export(tmp_path / "export", [items]), str(tmp_path / "rows.jsonl"), keys="id").summary
    assert summary.column_changes == {"a5": 1}
    assert summary.columns == sorted(summary.columns)
    assert decode_items(items, summary.columns, "the table")["a5"].drop_null().to_pylist() == ["1", "1"]
