"""Steps that multiply rows or bytes pass them on a batch at a time, with the results of a single batch."""

import sqlite3
from contextlib import closing

import fastavro
import pyarrow as pa
import pytest

from airflow_provider_megadiff import DataError, compare
from airflow_provider_megadiff.diff.matching.findings import Findings
from airflow_provider_megadiff.jobs.show import stream_strings
from airflow_provider_megadiff.runtime import batches
from airflow_provider_megadiff.stores.sql.reader import objects

BATCH = 2**17
LONG = "x" * 2000


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", BATCH // 4)


def read(source):
    found = []
    stream_strings(source, found.append, fields=None, limit=None, reveal=False, resolve=None)
    assert max(batch.nbytes for batch in found) < 2.5 * BATCH
    return pa.Table.from_batches(found).to_pydict()


def with_steps(columns, *steps):
    return {"type": "arrow", "data": pa.table(columns), "steps": steps}


def spy_on_batches(seen):
    def note(batch):
        seen.append(batch.nbytes)
        return batch

    return {"type": "python", "function": note}


def test_explode_repeats_a_long_value_a_batch_at_a_time():
    seen, explode = [], {"type": "explode", "field": "items", "position": "at", "keep_empty": True}
    rows = read(with_steps({"text": [LONG] * 3, "items": [[*range(900)], [], [7]]}, explode, spy_on_batches(seen)))
    assert max(seen) < 1.1 * BATCH
    assert rows["items"] == [*map(str, range(900)), None, "7"]
    assert rows["at"] == [*map(str, range(900)), None, "0"]


def test_an_expression_that_makes_long_values_gets_few_rows_at_a_time():
    seen, derive = [], {"type": "derive", "fields": [{"name": "long", "sql": "repeat('x', 2000) || id"}]}
    rows = read(with_steps({"id": range(1000)}, derive, spy_on_batches(seen)))
    assert max(seen) < 1.1 * BATCH
    assert rows["long"] == [f'"{LONG}{number}"' for number in range(1000)]


def test_a_long_constant_is_added_to_few_rows_at_a_time():
    seen, derive = [], {"type": "derive", "fields": [{"name": "long", "value": LONG}]}
    rows = read(with_steps({"id": range(1000)}, derive, spy_on_batches(seen)))
    assert max(seen) < 1.1 * BATCH
    assert rows["long"] == [f'"{LONG}"'] * 1000


def test_the_first_bad_row_is_reported_whichever_piece_and_step_it_is_in():
    columns = {"early": ["1"] * 999 + ["bad"], "late": ["1"] * 500 + ["bad"] * 500}
    derive = {"type": "derive", "fields": [{"name": "long", "sql": "repeat(late, 2000)"}]}
    casts = [{"type": "cast", "columns": {name: "int"}} for name in columns]
    with pytest.raises(DataError, match=r"row 501\b"):
        read(with_steps(columns, casts[0], derive, casts[1]))


def test_a_dictionary_column_is_decoded_a_batch_at_a_time():
    texts = ["a"] * 500 + [LONG] * 500
    assert read(pa.table({"text": pa.array(texts).dictionary_encode()}))["text"] == [f'"{text}"' for text in texts]


def test_one_large_avro_block_is_passed_on_in_batches(tmp_path):
    schema = {"type": "record", "name": "row", "fields": [{"name": "text", "type": "string"}]}
    with (tmp_path / "rows.avro").open("wb") as file:
        fastavro.writer(file, schema, [{"text": LONG}] * 500, codec="deflate", sync_interval=10**7)
    assert read(tmp_path / "rows.avro")["text"] == [f'"{LONG}"'] * 500


def test_a_cursor_is_not_asked_for_many_rows_once_they_are_long(monkeypatch):
    monkeypatch.setattr(objects, "BATCH_BYTES", BATCH)
    texts = ["a"] * 3000 + [LONG] * 2000
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE t (text)")
        database.executemany("INSERT INTO t VALUES (?)", zip(texts, strict=True))
        fetch = database.execute("SELECT * FROM t").fetchmany
        found = list(objects.stream_objects(fetch, [objects.ObjectColumn("text", "text", pa.string())], "t"))
    assert max(batch.nbytes for batch in found) < 4 * BATCH
    assert pa.concat_batches(found)[0].to_pylist() == texts


def test_changed_lists_are_explained_a_few_at_a_time(monkeypatch):
    explained, explain = [], Findings._explain
    monkeypatch.setattr(Findings, "_explain", lambda self, pairs: (explained.append(len(pairs)), explain(self, pairs)))
    left, right = (pa.table({"id": range(100), "items": [[*range(n, n + 500)]] * 100}) for n in (0, 1))
    result = compare(left, right, keys="id")
    assert max(explained) <= 10
    assert result.summary.changed == 100
    assert [(path.path, path.rows) for path in result.summary.paths] == [("items[*]", 100)]
    assert len(result.changes) == 100 * 500
