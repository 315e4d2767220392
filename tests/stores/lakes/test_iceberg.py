"""Iceberg tables as sources."""

import json
import os
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from pyiceberg.types import DoubleType, LongType, StringType

from airflow_provider_megadiff import DataError, JobError, MegadiffError, compare
from airflow_provider_megadiff.hooks import resolve
from airflow_provider_megadiff.spec.access import FileAccess
from airflow_provider_megadiff.spec.lakes import IcebergAccess
from airflow_provider_megadiff.spec.registry import parse_source
from tests.support.airflow import run_dag
from tests.support.lakes import delta_delete, iceberg_catalog, iceberg_delete
from tests.support.reading import ids, opened, read_texts

TYPED = pa.table(
    {
        "id": [2**53 + 1, 2],
        "text": ["a b%20/é", None],
        "amount": pa.array([Decimal("12345678901234567890.123456789"), None], pa.decimal128(38, 9)),
        "day": [date(2024, 5, 1), None],
        "at": [datetime(2024, 5, 1, 1, 2, 3, 456789, UTC), None],
        "clock": [time(23, 59, 59, 999999), None],
        "uuid": pa.array([uuid.UUID(int=7).bytes, None], pa.uuid()),
        "fixed": pa.array([b"\0\xff", None], pa.binary(2)),
        "ratio": [float("nan"), None],
    }
)
ORDERS = {"type": "iceberg", "conn_id": "lake", "table": "shop.orders"}


@pytest.fixture
def catalog(tmp_path):
    return iceberg_catalog(tmp_path)


def create(catalog, *batches):
    table = catalog.create_table("shop.orders", pa.schema([("id", pa.int64())]))
    for numbers in batches:
        table.append(pa.table({"id": numbers}))
    return table


def by_path(table, **settings):
    return {"type": "iceberg", "path": table.metadata_location, **settings}


def data_files(table):
    """The table's files, in the order of their ids."""
    return sorted((task.file.file_path for task in table.scan().plan_files()), key=lambda f: str(pq.read_table(f)))


def connect(monkeypatch, host, conn_id="lake", **extra):
    connection = {"conn_type": "iceberg", "host": host, "extra": {"type": "sql"} | extra}
    monkeypatch.setenv(f"AIRFLOW_CONN_{conn_id.upper()}", json.dumps(connection))


@pytest.mark.parametrize("partition_by", [(), ("text", "day", "at", "amount")])
def test_values_arrive_exact(catalog, partition_by):
    rows = TYPED.drop_columns("uuid") if partition_by else TYPED
    table = catalog.create_table("shop.orders", rows.schema)
    with table.update_spec() as spec:
        for name in partition_by:
            spec.add_identity(name)
    table.append(rows)
    for source in (table, by_path(table)):
        assert sorted(read_texts(source), key=str) == sorted(read_texts(rows), key=str)


def test_a_partition_value_stands_for_a_column_that_the_file_lacks(catalog):
    rows = TYPED.select(["id", "day", "at", "text"])
    table = catalog.create_table("shop.orders", rows.schema)
    with table.update_spec() as spec:
        spec.add_identity("day").add_identity("at").add_identity("text")
    table.append(rows)
    for task in table.scan().plan_files():
        pq.write_table(pq.ParquetFile(task.file.file_path).read(["id"]), task.file.file_path)
    assert compare(table, rows).summary.equal == 2


def test_null_lists_and_maps_of_structs_stay_null_in_an_imported_file(catalog, tmp_path):
    tags = pa.array([None, [], [("k", {"n": 1})]], pa.map_(pa.string(), pa.struct([("n", pa.int64())])))
    rows = pa.table({"items": [None, [], [{"n": 1}]], "tags": tags})
    pq.write_table(rows, tmp_path / "imported.parquet")
    table = catalog.create_table("shop.orders", rows.schema)
    table.add_files([str(tmp_path / "imported.parquet")])
    table.update_schema().rename_column("items", "lines").commit()
    assert read_texts(table) == read_texts(rows.rename_columns(["lines", "tags"]))


def test_schema_evolution(catalog):
    numbers = {"id": pa.array([1], pa.int32()), "ratio": pa.array([0.5], pa.float32())}
    rows = pa.table(numbers | {"old": ["dropped"], "inner": [{"a": 1}]})
    table = catalog.create_table("shop.orders", rows.schema)
    table.append(rows)
    first = table.current_snapshot().snapshot_id
    table.update_schema().delete_column("old").rename_column("inner.a", "b").update_column("id", LongType()).commit()
    table.update_schema().add_column("old", StringType()).add_column(("inner", "a"), LongType()).commit()
    table.update_schema().update_column("ratio", DoubleType()).commit()
    assert read_texts(table) == read_texts(pa.table({"id": [1], "ratio": [0.5], "inner": [{"b": 1, "a": None}]}))
    assert read_texts(by_path(table, snapshot_id=first)) == read_texts(rows)


def test_a_column_that_was_added_with_a_default_has_it_in_older_files(catalog, tmp_path):
    metadata = json.loads(create(catalog, [1]).metadata.model_dump_json())
    added = {"id": 2, "name": "day", "type": "date", "required": False, "initial-default": "2024-05-01"}
    metadata["schemas"][0]["fields"].append(added)
    (tmp_path / "v2.metadata.json").write_text(json.dumps(metadata))
    source = {"type": "iceberg", "path": tmp_path / "v2.metadata.json"}
    assert read_texts(source) == [{"id": "1", "day": '"2024-05-01"'}]


@pytest.mark.parametrize("kind", ["positions", "vector"])
def test_deletes_apply_to_their_own_files(catalog, kind):
    table = create(catalog, [0, 1, 2], [3, 4, 5], [6])
    first, second, _ = data_files(table)
    iceberg_delete(table, {first: [0], second: [1]}, kind)
    deletes = iceberg_delete(table, {first: [0, 2]}, kind)
    assert ids(read_texts(table)) == [1, 3, 5, 6]
    if kind == "positions":
        assert sorted(table.scan().to_arrow()["id"].to_pylist()) == [1, 3, 5, 6]
    deletes.unlink()
    with pytest.raises(DataError, match="is missing"):
        read_texts(table)


def test_equality_deletes_are_refused_by_name(catalog):
    table = create(catalog, [1])
    iceberg_delete(table, {"any": [0]}, "equality")
    with pytest.raises(JobError, match="has equality deletes"):
        read_texts(table)


def test_time_travel(catalog):
    table = create(catalog)
    assert read_texts(by_path(table)) == []
    table.append(pa.table({"id": [1]}))
    table.append(pa.table({"id": [2]}))
    first = table.history()[0]
    made = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=first.timestamp_ms)
    assert ids(read_texts(by_path(table, snapshot_id=first.snapshot_id))) == [1]
    with opened(by_path(table, as_of=made)) as reading:
        assert reading.label.endswith(f"(snapshot {first.snapshot_id})")
    with pytest.raises(JobError, match="before the first snapshot"):
        read_texts(by_path(table, as_of=made - timedelta(microseconds=1)))
    with pytest.raises(JobError, match="has no snapshot 0"):
        read_texts(by_path(table, snapshot_id=0))


@pytest.mark.parametrize("part", ["data", "manifest list"])
def test_an_expired_file_gives_no_verdict(catalog, part):
    table = create(catalog, [1], [2])
    os.remove(data_files(table)[0] if part == "data" else table.current_snapshot().manifest_list)
    with pytest.raises(DataError, match="is missing"):
        compare(table, table)


def test_a_folder_is_refused_since_only_the_catalog_knows_its_state(catalog):
    table = create(catalog, [1])
    with pytest.raises(JobError, match="Only the catalog knows"):
        read_texts({"type": "iceberg", "path": table.location()})
    with pytest.raises(JobError, match=r'is an Iceberg table.*"type": "iceberg"'):
        read_texts(table.location())
    assert parse_source(by_path(table)).lineage_name(resolve) == ("file", table.location())


def test_an_airflow_connection_names_the_catalog(catalog, monkeypatch):
    create(catalog, [1])
    connect(monkeypatch, catalog.properties["uri"])
    connect(monkeypatch, catalog.properties["uri"], "other")
    connect(monkeypatch, catalog.properties["uri"], "named", catalog_name="lake")
    assert ids(read_texts(ORDERS, resolve)) == ids(read_texts(ORDERS | {"conn_id": "named"}, resolve)) == [1]
    with pytest.raises(JobError, match=r"has no table shop\.orders.*'catalog_name'"):
        read_texts(ORDERS | {"conn_id": "other"}, resolve)


def test_a_catalog_that_fails_shows_no_secret(monkeypatch):
    connect(monkeypatch, "not a url with hunter2")
    with pytest.raises(MegadiffError) as raised:
        read_texts(ORDERS, resolve)
    assert "hunter2" not in str(raised.value) + repr(resolve("lake", IcebergAccess))
    assert raised.value.__suppress_context__


def test_a_table_on_s3(endpoint, tmp_path, monkeypatch):
    storage = {"s3.endpoint": endpoint, "s3.region": "us-east-1"}
    storage |= {"s3.access-key-id": "testing", "s3.secret-access-key": "iceberg-secret-key"}
    catalog = iceberg_catalog(tmp_path, warehouse="s3://datasets/iceberg", **storage)
    table = create(catalog, [1], [2])
    connect(monkeypatch, catalog.properties["uri"], **storage)
    files = FileAccess({"endpoint_url": endpoint})
    for source, resolver in [(table, resolve), (ORDERS, resolve), (by_path(table, conn_id="s3"), lambda *_: files)]:
        assert ids(read_texts(source, resolver)) == [1, 2]
        with opened(source, resolver) as reading:
            assert "iceberg-secret-key" not in repr(reading) + repr(parse_source(source))


@pytest.fixture
def twins(catalog, tmp_path):
    """An Iceberg table and a Delta table, which have the same rows only once their deletes apply."""
    table = create(catalog, [1, 2, 3])
    iceberg_delete(table, {data_files(table)[0]: [1]})
    write_deltalake(tmp_path / "d", pa.table({"id": [0, 1, 3]}), configuration={"delta.enableDeletionVectors": "true"})
    delta_delete(tmp_path / "d", [0])
    return table, str(tmp_path / "d")


def test_an_operator_compares_iceberg_with_delta(twins, catalog, tmp_path, monkeypatch):
    from airflow.sdk import DAG

    from airflow_provider_megadiff.operators import CompareOperator

    connect(monkeypatch, catalog.properties["uri"])
    with DAG("lake_tables") as dag:
        right = {"type": "delta", "path": twins[1], "version": "{{ 0 + 1 }}"}
        CompareOperator(task_id="compare", left=ORDERS, right=right, keys=["id"], out=str(tmp_path / "out"))
    assert run_dag(dag).run.state == "success"
    (summary,) = (tmp_path / "out").rglob("summary.json")
    assert json.loads(summary.read_text())["equal"] == 2


def test_spark_compares_iceberg_with_delta(twins, engine):
    summary = compare(*twins, keys=["id"], engine=engine).summary
    assert (summary.verdict, summary.equal) == ("match", 2)


def test_a_table_whose_current_snapshot_is_missing_is_not_taken_for_empty(catalog, tmp_path):
    metadata = json.loads(create(catalog, [1]).metadata.model_dump_json()) | {"snapshots": []}
    (tmp_path / "v2.metadata.json").write_text(json.dumps(metadata))
    with pytest.raises(DataError, match="lacks its current snapshot"):
        read_texts({"type": "iceberg", "path": tmp_path / "v2.metadata.json"})
