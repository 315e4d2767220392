"""A comparison reads only the columns that it needs, and gets the result that reading them all would give."""

from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

from airflow_provider_megadiff import JobError, compare, ingest
from airflow_provider_megadiff.stores.view import View
from tests.support.dynamodb import create_table
from tests.support.postgres import execute

DAYS = [datetime(2024, 5, day, tzinfo=UTC) for day in (1, 2, 3)]
LEFT = pa.table({"id": [1, 2, 3], "a": [1, 2, 3], "b": [1, 2, 3], "at": DAYS})
RIGHT = pa.table({"id": [1, 2, 3], "a": [1, 2, 0], "b": [0, 0, 0], "at": DAYS})
WINDOW = {"field": "at", "start": "2024-05-02", "end": "2024-06-01"}


@pytest.fixture
def read(monkeypatch):
    """The columns that stores gave, other than those of tables in memory."""
    seen, original = set(), View._fill_columns

    def record(view, stored, *chosen):
        if view.source.type != "arrow":
            seen.update(stored.schema.names)
        return original(view, stored, *chosen)

    monkeypatch.setattr(View, "_fill_columns", record)
    return seen


@pytest.fixture(params=["parquet", "csv", "parquet dataset", "avro dataset", "jsonl dataset"])
def left(request, tmp_path):
    kind, _, dataset = request.param.partition(" ")
    path = str(tmp_path / f"left.{kind}")
    if dataset:
        ingest(source=LEFT, sink={"type": kind, "path": path})
    else:
        (pq.write_table if kind == "parquet" else csv.write_csv)(LEFT, path)
    return path


@pytest.mark.parametrize(
    ("source", "job", "columns", "equal"),
    [
        ({}, {"fields": "A"}, {"id", "a"}, 2),
        ({}, {"ignore": "b"}, {"id", "a", "at"}, 2),
        ({"window": WINDOW}, {"fields": "a"}, {"id", "a", "at"}, 1),
        ({"rename": {"a": "b", "b": "a"}}, {"fields": "a"}, {"id", "a", "b"}, 2),
        ({"protect": "b"}, {"fields": "a"}, {"id", "a", "b", "at"}, 2),
    ],
)
def test_only_the_needed_columns_are_read(left, read, source, job, columns, equal):
    summary = compare({"path": left, **source}, RIGHT, keys="id", **job).summary
    assert (read, summary.equal, summary.unused_rules) == (columns, equal, [])


def test_a_step_may_use_any_column(left):
    steps = [{"type": "derive", "fields": [{"name": "a", "source": "b", "type": "long"}]}]
    assert compare({"path": left, "steps": steps}, RIGHT, keys="id", fields="a").summary.equal == 2


def test_a_misspelled_field_still_gets_a_suggestion(left):
    with pytest.raises(JobError, match="Did you mean 'at'"):
        compare(left, RIGHT, keys="id", fields="att")


@pytest.mark.parametrize("tagged_first", [True, False])
def test_the_key_that_the_other_side_tags_is_read(left, tmp_path, tagged_first):
    sink = {"type": "parquet", "path": tmp_path / "right"}
    tagged = ingest(source=RIGHT, steps=[{"type": "tag", "primary_key": "id"}], sink=sink).dataset
    summary = compare(*((tagged, left) if tagged_first else (left, tagged)), fields="a").summary
    assert (summary.keys, summary.equal) == (["id"], 2)


def test_lines_of_text_get_every_column(tmp_path):
    pq.write_table(LEFT.drop_columns("at"), tmp_path / "left.parquet")
    (tmp_path / "right.txt").write_text("1,1\n2,2\n3,3\n")
    assert compare(tmp_path / "left.parquet", tmp_path / "right.txt", fields=["a", "b"]).summary.equal == 3


def test_parquet_is_counted_from_its_footer_unless_it_has_a_window(tmp_path, read):
    pq.write_table(LEFT, path := tmp_path / "left.parquet")
    assert (compare(path, RIGHT, count_only=True).summary.left_rows, read) == (3, set())
    assert (compare({"path": path, "window": WINDOW}, RIGHT, count_only=True).summary.left_rows, read) == (2, {"at"})


@pytest.mark.parametrize(("field", "columns"), [("a", {"id", "a"}), ("A", {"id", "a", "b"})])
def test_dynamodb_projects_names_that_the_table_spells_alike(moto, name, read, field, columns):
    create_table(moto, name, LEFT.drop_columns("at").to_pylist())
    table = {"type": "dynamodb", "table": name, "endpoint_url": moto, "region": "us-east-1"}
    assert (compare(table, RIGHT, keys="id", fields=field).summary.equal, read) == (2, columns)
    assert compare(table, RIGHT, count_only=True).summary.left_rows == 3


def test_a_database_sends_only_the_fields_and_counts_its_own_rows(postgres, name, read):
    execute(postgres, f"CREATE TABLE {name} (id, a, b) AS VALUES (1, 1, 1), (2, 2, 2), (3, 3, 3)")
    table = {"type": "postgres", "url": postgres, "table": name}
    assert (compare(table, RIGHT, count_only=True).summary.left_rows, read) == (3, set())
    assert (compare(table, RIGHT, keys="id", fields="a").summary.equal, read) == (2, {"id", "a"})


def test_a_database_looks_for_misfits_only_in_the_columns_that_are_read(postgres, name):
    columns = "id, 'NaN'::numeric(5, 2) AS read, (1 / (id - id))::numeric(5, 2) AS failing"
    execute(postgres, f"CREATE VIEW {name} AS SELECT {columns} FROM generate_series(1, 3) id")
    view = {"type": "postgres", "url": postgres, "table": name}
    for settings in ({"count_only": True}, {"keys": ["id"], "fields": ["read"]}, {"ignore": ["failing"]}):
        assert compare(view, view, **settings).summary.equal == 3
