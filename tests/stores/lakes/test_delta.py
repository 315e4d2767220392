"""Delta tables as sources."""

import json
import shutil
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from airflow_provider_megadiff import DataError, JobError, TransientError, compare, ingest
from airflow_provider_megadiff.fs import byte_ranges
from airflow_provider_megadiff.spec.access import FileAccess, no_connections
from airflow_provider_megadiff.spec.registry import parse_source
from tests.support.cli import run_command
from tests.support.lakes import delta_actions, delta_commit, delta_delete
from tests.support.reading import ids, opened, read_texts, texts_of

VECTORS = {"delta.enableDeletionVectors": "true"}
TYPED = pa.table(
    {
        "id": [2**53 + 1, 2, 3],
        "text": ["a b%20/c:d=é", None, "x"],
        "amount": pa.array([Decimal("12345678901234567890.123456789"), None, Decimal(-1)], pa.decimal128(38, 9)),
        "day": [date(1, 1, 1), None, date(9999, 12, 31)],
        "at": [datetime(2024, 5, 1, 1, 2, 3, 456789, UTC), None, datetime(1969, 1, 1, tzinfo=UTC)],
        "local": [datetime(2024, 5, 1, 1, 2, 3, 456789), None, None],
        "flag": [True, None, False],
        "raw": [b"\0\xff", None, b""],
        "items": [[{"sku": "a", "n": 1}, None], None, []],
        "tags": pa.array([[("k", {"n": 1})], None, []], pa.map_(pa.string(), pa.struct([("n", pa.int64())]))),
    }
)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "my table"


def write(root, *numbers, **options):
    write_deltalake(root, pa.table({"id": pa.array(numbers, pa.int64())}), mode="append", **options)


def change_schema(root, change, partition_by=(), **configuration):
    metadata = delta_actions(root, "metaData")[-1] | {"partitionColumns": partition_by}
    schema = json.loads(metadata["schemaString"])
    change(schema["fields"])
    configuration = metadata["configuration"] | configuration
    delta_commit(root, {"metaData": metadata | {"schemaString": json.dumps(schema), "configuration": configuration}})


def only_file(root):
    (file,) = root.rglob("*.parquet")
    return file


@pytest.mark.parametrize("partition_by", [None, ["text", "day", "at", "flag"]])
@pytest.mark.parametrize("mapping", ["none", "name", "id"])
def test_values_arrive_exact(root, mapping, partition_by):
    rows = TYPED.drop_columns("local") if mapping != "none" else TYPED
    write_deltalake(root, rows, partition_by=partition_by, configuration={"delta.columnMapping.mode": mapping})
    assert sorted(read_texts(root), key=str) == sorted(read_texts(rows), key=str)


def test_replaced_and_deleted_rows_stay_away(root):
    write(root, 1, 2, 3)
    DeltaTable(root).delete("id = 2")
    assert ids(read_texts(root)) == [1, 3]
    DeltaTable(root).delete()
    assert read_texts(root) == []


@pytest.mark.parametrize("storage", ["u", "i", "p"])
def test_deletion_vectors_apply_across_splits(root, storage, monkeypatch):
    write(root, *range(100), configuration=VECTORS)
    pq.write_table(pq.read_table(only_file(root)), only_file(root), row_group_size=10)
    deleted = [1, 2, 9, *range(20, 30), 31, 99]
    delta_delete(root, deleted, storage)
    monkeypatch.setattr(byte_ranges, "SPLIT_BYTES", 400)
    with opened(root) as reading:
        assert len(reading.splits) > 2
        assert ids(texts_of(reading)) == sorted(set(range(100)) - set(deleted))
        for split in reading.splits:
            for row, number in enumerate(ids(texts_of(reading, [split]))):
                assert split.location(row).endswith(f"row {number + 1}")


def test_deltalake_agrees_on_the_deletion_vector_even_once_they_are_switched_off(root):
    write(root, *range(5), configuration=VECTORS)
    delta_delete(root, [1, 3])
    change_schema(root, lambda _: None, **{"delta.enableDeletionVectors": "false"})
    DeltaTable(root).create_checkpoint()
    assert ids(read_texts(root)) == pa.table(DeltaTable(root).scan())["id"].to_pylist() == [0, 2, 4]


def test_a_damaged_or_missing_deletion_vector_is_an_error(root):
    write(root, 1, 2, configuration=VECTORS)
    delta_delete(root, [1])
    (file,) = root.rglob("*.bin")
    file.write_bytes(file.read_bytes()[:-6] + bytes(6))
    with pytest.raises(DataError, match="deletion vector that is damaged"):
        read_texts(root)
    file.unlink()
    with pytest.raises(DataError, match=r"\.bin is missing"):
        read_texts(root)


@pytest.mark.parametrize("mapping", ["name", "id"])
def test_renamed_columns_keep_their_values_and_a_column_added_again_is_empty(root, mapping):
    rows = pa.table({"id": [1], "old": ["dropped"], "part": ["p"], "inner": [{"a": 1, "b": 2}]})
    write_deltalake(root, rows, partition_by=["part"], configuration={"delta.columnMapping.mode": mapping})

    def rename(fields):
        fields[1]["metadata"] = {"delta.columnMapping.id": 9, "delta.columnMapping.physicalName": "col-9"}
        first, second = fields[3]["type"]["fields"]
        fields[0]["name"], fields[2]["name"], first["name"], second["name"] = "part", "id", "b", "a"

    change_schema(root, rename, ["id"], **{"delta.columnMapping.maxColumnId": "9"})
    assert read_texts(root) == [{"part": "1", "id": '"p"', "inner": '{"a":2,"b":1}'}]


def test_older_files_lack_new_columns_and_have_narrower_types(root):
    write_deltalake(root, pa.table({"id": pa.array([1], pa.int32()), "inner": [{"a": 1}]}))
    change_schema(root, lambda fields: fields[0].update(type="long"))
    newer = pa.table({"id": [2**40], "inner": [{"a": 2, "b": "x"}], "more": [1.5]})
    write_deltalake(root, newer, mode="append", schema_mode="merge")
    expected = pa.table({"id": [1, 2**40], "inner": [{"a": 1}, {"a": 2, "b": "x"}], "more": [None, 1.5]})
    assert compare(root, expected, keys=["id"]).summary.equal == 2


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ({"other": [1]}, "none of the table's columns"),
        ({"id": ["007"]}, "'id' is stored as string, but the table declares long"),
        ({"id": pa.array([2**63], pa.uint64())}, "cannot hold exactly"),
        ({"id": [1, 2]}, "has 2 rows, but the table's metadata says 1"),
    ],
)
def test_a_file_that_does_not_fit_the_table_is_refused(root, stored, message):
    write(root, 1)
    pq.write_table(pa.table(stored), only_file(root))
    with pytest.raises(DataError, match=message):
        read_texts(root)


def test_time_travel(root):
    for number in range(3):
        write(root, number)
        commit = root / "_delta_log" / f"{number:020}.json"
        stamp = delta_actions(root, "commitInfo")[-1]["timestamp"]
        commit.write_text(commit.read_text().replace(f'"timestamp":{stamp}', f'"timestamp":{(number + 1) * 1000}'))
    source = {"type": "delta", "path": root}
    assert ids(read_texts(source | {"version": 0})) == [0]
    assert ids(read_texts(DeltaTable(root, version=1))) == [0, 1]
    for time, version in [("01", 0), ("01.999", 0), ("02", 1), ("59", 2)]:
        with opened(source | {"as_of": f"1970-01-01T00:00:{time}Z"}) as reading:
            assert (reading.label, len(texts_of(reading))) == (f"{root} (version {version})", version + 1)
    with pytest.raises(JobError, match="before the first commit"):
        read_texts(source | {"as_of": "1970-01-01"})
    with pytest.raises(JobError, match=r"no version 3. Its log holds versions 0 to 2"):
        read_texts(source | {"version": 3})
    with pytest.raises(JobError, match="not both"):
        read_texts(source | {"version": 0, "as_of": "1970-01-01"})


@pytest.mark.parametrize("settings", [{}, {"count_only": True}])
def test_a_vacuumed_version_gives_no_verdict(root, settings):
    write(root, 1, 2)
    DeltaTable(root).delete("id = 1")
    DeltaTable(root).vacuum(0, dry_run=False, enforce_retention_duration=False)
    with pytest.raises(DataError, match=r"is missing.*vacuumed"):
        compare({"type": "delta", "path": root, "version": 0}, root, **settings)


def test_a_file_that_is_vacuumed_during_the_job_is_an_error(root):
    write(root, 1)
    with opened(root) as reading:
        only_file(root).unlink()
        with pytest.raises(TransientError, match="changed while it was being read"):
            texts_of(reading)


def test_an_unknown_reader_feature_is_refused_by_name(root):
    write(root, 1)
    features = {"readerFeatures": ["rowShuffling"], "writerFeatures": ["rowShuffling"]}
    delta_commit(root, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7} | features})
    with pytest.raises(JobError, match="uses the feature 'rowShuffling'"):
        read_texts(root)


def test_a_shallow_clone_reads_the_files_of_its_origin(root, tmp_path):
    write(root, 1)
    shutil.copytree(root / "_delta_log", tmp_path / "clone" / "_delta_log")
    commit = next((tmp_path / "clone").rglob("*.json"))
    commit.write_text(commit.read_text().replace(only_file(root).name, only_file(root).as_uri()))
    assert ids(read_texts(tmp_path / "clone")) == [1]


def test_the_files_of_a_table_are_never_read_as_plain_parquet(root):
    write(root, 1)
    with pytest.raises(JobError, match=r'is a Delta table.*"type": "delta"'):
        read_texts({"type": "parquet", "path": root})
    with pytest.raises(JobError, match="is not a Delta table"):
        read_texts({"type": "delta", "path": root.parent})


def test_the_missing_extra_is_named(root, monkeypatch):
    for module in ("delta", "delta_log"):
        monkeypatch.delitem(sys.modules, f"airflow_provider_megadiff.stores.lakes.{module}", raising=False)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(JobError, match="needs the 'delta' extra"):
        read_texts({"type": "delta", "path": root})


def test_a_table_is_ingested_and_compared_from_the_command_line(root, tmp_path):
    write_deltalake(root, TYPED, partition_by=["day"])
    ingest(source=root, sink={"type": "parquet", "path": tmp_path / "copy"})
    done = run_command("compare", root, tmp_path / "copy", "--key", "id", "--json")
    assert (done.returncode, json.loads(done.stdout)["equal"]) == (0, 3)
    assert "my table (version 0)" in done.stdout
    assert compare(DeltaTable(root), TYPED, fields=["day"], out=tmp_path / "out").summary.equal == 3
    assert parse_source({"type": "delta", "path": root}).lineage_name(no_connections) == ("file", str(root))


def test_a_table_on_s3(endpoint, tmp_path):
    path, secret = "s3://datasets/delta table", "delta-secret-key"
    options = {"aws_endpoint_url": endpoint, "aws_allow_http": "true", "aws_region": "us-east-1"}
    options |= {"aws_access_key_id": "testing", "aws_secret_access_key": secret}
    write_deltalake(path, TYPED, partition_by=["text"], storage_options=options)
    for login in ({}, {"key": "testing", "secret": secret}):
        access = FileAccess({"endpoint_url": endpoint} | login)
        source = {"path": path, "conn_id": "s3"}
        assert compare(source, TYPED, resolve=lambda *_, found=access: found, out=tmp_path).summary.equal == 3
        assert not any(secret.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert compare(DeltaTable(path, storage_options=options), TYPED).summary.equal == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda remove, add: add["deletionVector"].pop("offset"), "deletion vector that is damaged"),
        (lambda remove, add: add["deletionVector"].update(offset=-5), "damaged"),
        (lambda remove, add: remove.update(path="another"), "twice, so its rows would be repeated"),
        (lambda remove, add: add.update(path="a%00"), "damaged name of a file"),
    ],
)
def test_a_log_that_contradicts_itself_is_refused(root, change, message):
    write(root, 0, 1, 2, 3, configuration=VECTORS)
    delta_delete(root, [1, 3])
    remove, add = (delta_actions(root, kind)[-1] for kind in ("remove", "add"))
    change(remove, add)
    max(root.glob("_delta_log/*.json")).unlink()
    delta_commit(root, {"remove": remove}, {"add": add})
    with pytest.raises(DataError, match=message):
        read_texts({"type": "delta", "path": root})
