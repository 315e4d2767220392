import json
import signal
import subprocess
import sys
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from airflow_provider_megadiff import assert_match, compact, compare, ingest
from airflow_provider_megadiff.crypto.keyring import keygen
from airflow_provider_megadiff.errors import DataError, JobError, TransientError
from airflow_provider_megadiff.jobs.verify import Loader
from airflow_provider_megadiff.stores.dataset.folder import _LocalFolder
from airflow_provider_megadiff.stores.lakes.delta_log import open_table
from airflow_provider_megadiff.stores.lakes.delta_sink import commit, files, transaction
from tests.support.lakes import delta_actions, delta_commit, delta_delete


@pytest.fixture
def path(tmp_path):
    return tmp_path / "lake"


def load(path, rows, *, window=None, job=None, **settings):
    source = {"type": "arrow", "data": pa.table(rows)} if isinstance(rows, dict) else {"path": rows}
    sink = {"type": "delta", "path": str(path), "mode": "replace"} | settings
    return ingest(source=source | ({"window": window} if window else {}), sink=sink, **job or {})


def load_at(place, rows, **settings):
    return load(place.path, rows, conn_id=place.sink().conn_id, job={"resolve": place.resolve}, **settings)


def read(path):
    """The rows as deltalake reads them."""
    table = path if isinstance(path, DeltaTable) else DeltaTable(path)
    return sorted(pa.table(table.scan()).to_pylist(), key=lambda row: row["id"])


def ids(path):
    return [row["id"] for row in read(path)]


def write_lines(folder, *rows):
    (folder / "rows.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return str(folder / "rows.jsonl")


def day(number):
    return {"field": "day", "start": f"2024-05-{number:02}", "end": f"2024-05-{number + 1:02}"}


def days(**by_id):
    return {"id": list(by_id), "day": [number and date(2024, 5, number) for number in by_id.values()]}


def test_a_new_table_has_exact_types(path):
    values = {
        "id": ("long", pa.array([2**63 - 1])),
        "small": ("short", pa.array([255], pa.uint8())),
        "large": ("decimal(20,0)", pa.array([2**64 - 1], pa.uint64())),
        "f": ("float", pa.array([0.1], pa.float32())),
        "n": ("decimal(38,10)", pa.array([Decimal("1234567890123456789012345678.0123456789")])),
        "s": ("string", pa.array(["\0é"])),
        "b": ("binary", pa.array([b"\0\xff"])),
        "at": ("timestamp", pa.array([1000], pa.timestamp("ns", "Asia/Tokyo"))),
        "local": ("timestamp_ntz", pa.array([datetime(9999, 12, 31, 23, 59, 59, 999999)])),
        "long_number": ("string", pa.array([Decimal(10**40)])),
        "time": ("string", pa.array([time(1, 2)])),
        "uuid": ("string", pa.array([uuid.UUID(int=1).bytes], pa.uuid())),
    }
    nested = {"l": pa.array([[{"a": 1}, None]]), "m": pa.array([[(1, None)]], pa.map_(pa.int32(), pa.date32()))}
    rows = pa.table({name: array for name, (_, array) in values.items()} | nested)
    result = ingest(source=rows, sink={"type": "delta", "path": str(path)})
    assert result.to_dict().items() >= {"verified": True, "verification": "before_commit"}.items()
    types = [field["type"] for field in json.loads(DeltaTable(path).schema().to_json())["fields"]]
    assert types[:-2] == [name for name, _ in values.values()]
    as_text = {"long_number": str(10**40), "time": "01:02:00", "uuid": str(uuid.UUID(int=1))}
    assert read(path) == [rows.to_pylist()[0] | as_text]
    assert_match(rows, result.dataset, keys="id")


def test_documents_come_back_as_they_were(path, tmp_path):
    rows = [
        {"id": 1, "p": "x", "fixed": {"a": [1.5]}, "optional": {"a": 1}, "mixed": "7"},
        {"id": 2, "p": "y", "fixed": {"a": []}, "optional": {"b": None}, "mixed": 7},
    ]
    source = write_lines(tmp_path, *rows)
    for _ in range(2):
        assert_match(source, load(path, source, partition_by=["p"]).dataset, keys="id")
    assert read(path)[0] == rows[0] | {"optional": '{"a":1}', "mixed": '"7"'}


def test_a_replace_is_one_commit_and_needs_a_mode(place):
    load_at(place, {"id": [1, 2], "p": ["é /%", None]}, partition_by=["p"], mode=None)
    with pytest.raises(JobError, match="already has rows"):
        load_at(place, {"id": [3], "p": ["a"]}, mode=None)
    assert read(open_table(place.folder)) == [{"id": 1, "p": "é /%"}, {"id": 2, "p": None}]
    load_at(place, {"ID": [3]})
    table = open_table(place.folder)
    assert (table.version(), table.metadata().partition_columns, read(table)) == (1, ["p"], [{"id": 3, "p": None}])


def test_partition_values_and_statistics_are_exact(path):
    moment = datetime(2024, 5, 1, 1, 2, 3, 456789)
    rows = {"id": [1, 2, 3], "n": [Decimal("-0.50"), Decimal("1.00"), Decimal("-0.50")], "b": [True, None, True]}
    rows |= {"at": [moment.replace(tzinfo=UTC)] * 3, "local": [moment] * 3, "s": ["x" * 300] * 3, "t": [moment] * 3}
    result = load(path, rows, partition_by=["n", "b", "at", "local", "s"])
    assert read(path) == pa.table(rows).to_pylist()
    assert_match(pa.table(rows), result.dataset, keys="id")
    assert pa.table(DeltaTable(path).scan(predicate=f"t >= '{moment}' and id > 2"))["id"].to_pylist() == [3]


@pytest.mark.parametrize(
    ("stored", "good", "bad"),
    [
        (pa.decimal128(5, 2), "1.2", "1.239"),
        (pa.decimal128(5, 2), Decimal("1.230"), Decimal("1.239")),
        (pa.int64(), "7", "007"),
        (pa.int64(), 1.0, 1.9),
        (pa.int8(), 127, 128),
        (pa.bool_(), 1, 5),
        (pa.float32(), 0.5, 0.1234567890123),
        (pa.float64(), 2**53, 2**53 + 1),
        (pa.timestamp("us", "UTC"), "2024-05-01T00:00:00.000001Z", "2024-05-01T00:00:00.000000001Z"),
        (pa.date32(), datetime(2024, 5, 1), datetime(2024, 5, 1, 1)),
        (pa.date32(), "2024-05-01", "infinity"),
        (pa.list_(pa.struct({"a": pa.int8()})), [{"a": 1}, None], [{"a": 1}, {"a": 300}]),
        (pa.map_(pa.string(), pa.int8()), {"a": 1}, {"a": 300}),
        (pa.struct({"a": pa.int8()}), '{"a": 1}', '{"a": 1, "unknown": 2}'),
        (pa.field("v", pa.int64(), nullable=False), 1, None),
        (pa.struct([pa.field("a", pa.int64(), nullable=False)]), {"a": 1}, {"a": None}),
    ],
    ids=str,
)
def test_a_value_that_deltalake_would_change_is_rejected(path, tmp_path, stored, good, bad):
    DeltaTable.create(path, pa.schema([("id", pa.int64()), stored if isinstance(stored, pa.Field) else ("v", stored)]))
    rows = {"id": [1, 2], "v": [good, bad]}
    with pytest.raises(DataError, match=r"row 2.*'v'"):
        load(path, rows)
    result = load(path, rows, job={"quarantine": {"type": "jsonl", "path": str(tmp_path / "bad")}})
    assert (result.rows_rejected, ids(path)) == (1, [1])


def test_nanoseconds_are_not_cut_in_a_new_table(path):
    with pytest.raises(DataError, match="cannot hold the value exactly"):
        load(path, {"at": pa.array([1], pa.timestamp("ns", "UTC"))})
    assert not path.exists()


@pytest.mark.parametrize("value", ["", "__HIVE_DEFAULT_PARTITION__"])
def test_a_partition_value_that_would_read_as_null_is_rejected(path, tmp_path, value):
    with pytest.raises(DataError, match=r"line 2.*as null"):
        load(path, write_lines(tmp_path, {"id": 1, "p": "a"}, {"id": 2, "p": value}), partition_by=["p"])


@pytest.mark.parametrize(
    ("names", "message"), [(["dy"], "no column"), (["f"], "of type double"), (["id", "f"], "at least one column")]
)
def test_partitioning_that_cannot_work_is_refused(path, names, message):
    with pytest.raises(JobError, match=message):
        load(path, {"id": [1], "f": [0.5]}, partition_by=names)


def test_a_new_column_needs_add_columns_and_the_table_keeps_its_properties(path):
    write_deltalake(path, pa.table(days(a=1, b=2)), name="orders", configuration={"delta.checkpointInterval": "7"})
    with pytest.raises(JobError, match="add_columns"):
        load(path, days(c=2) | {"x": [1]})
    with pytest.raises(JobError, match="timestampNtz"):
        load(path, days(c=2) | {"x": [datetime(2024, 5, 1)]}, add_columns=True)
    load(path, days(c=2) | {"x": [1]}, window=day(2), add_columns=True)
    assert [(row["id"], row["x"]) for row in read(path)] == [("a", None), ("c", 1)]
    table = DeltaTable(path)
    assert (table.version(), table.metadata().name) == (1, "orders")
    assert table.metadata().configuration == {"delta.checkpointInterval": "7"}


@pytest.mark.parametrize("partition_by", [[], ["day"]])
def test_a_window_replaces_only_its_own_rows(place, partition_by):
    load_at(place, days(a=1, b=2, c=3, d=None), partition_by=partition_by)
    for rows, number in [(days(x=2), 2), (days(y=20), 20), (days(x=2), 2)]:
        load_at(place, rows, window=day(number))
    assert ids(open_table(place.folder)) == ["a", "c", "d", "x", "y"]


def test_a_step_may_not_move_a_row_out_of_the_window(path):
    step = {"type": "derive", "fields": [{"name": "day", "sql": "day + 1"}]}
    with pytest.raises(DataError, match="outside the window"):
        load(path, days(a=1), window=day(1), job={"steps": [step]})


def test_deleted_rows_stay_deleted_when_their_file_is_rewritten(path):
    write_deltalake(path, pa.table(days(a=1, b=1, c=2)), configuration={"delta.enableDeletionVectors": "true"})
    delta_delete(path, [0])
    load(path, days(x=2), window=day(2))
    assert ids(path) == ["b", "x"]


def test_a_file_is_removed_however_its_writer_encoded_its_path(path):
    write_deltalake(path, pa.table({"id": [1]}))
    [add] = delta_actions(path, "add")
    (path / "é.parquet").write_bytes((path / add["path"]).read_bytes())
    delta_commit(path, {"add": add | {"path": "é.parquet"}})
    load(path, {"id": [2]})
    assert ids(path) == [2]


def test_no_rows_never_empty_a_table_unasked(path, tmp_path):
    empty, job = write_lines(tmp_path), {"steps": [{"type": "tag", "primary_key": ["id"]}]}
    load(path, empty, window=day(1), partition_by=["day"], job=job)
    assert not path.exists()
    load(path, days(a=1, b=2))
    load(path, empty, window=day(3), job=job)
    for window in (None, day(1)):
        with pytest.raises(DataError, match="allow_empty"):
            load(path, empty, window=window)
    assert DeltaTable(path).version() == 0
    load(path, empty, window=day(1), allow_empty=True)
    assert ids(path) == ["b"]


@pytest.mark.parametrize(
    ("settings", "metadata", "features", "message"),
    [
        ({"delta.constraints.positive": "id > 0"}, {}, ["checkConstraints"], "the constraint 'positive'"),
        ({"delta.appendOnly": "true"}, {}, ["appendOnly"], "delta.appendOnly"),
        ({}, {"delta.invariants": '{"expression":{"expression":"id > 0"}}'}, ["invariants"], "invariant.*'id'"),
        ({}, {"delta.generationExpression": "1"}, ["generatedColumns"], "generated value.*'id'"),
        ({}, {}, ["rowTracking", "domainMetadata"], "the feature 'rowTracking'"),
    ],
)
def test_a_table_with_rules_of_its_own_is_refused_by_name(path, settings, metadata, features, message):
    write_deltalake(path, pa.table({"id": [1]}))
    schema = {"type": "struct", "fields": [{"name": "id", "type": "long", "nullable": True, "metadata": metadata}]}
    changed = delta_actions(path, "metaData")[0] | {"configuration": settings, "schemaString": json.dumps(schema)}
    protocol = {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": features}
    delta_commit(path, {"protocol": protocol}, {"metaData": changed})
    with pytest.raises(JobError, match=message):
        load(path, {"id": [-1]})


def test_a_folder_of_other_files_is_left_alone(path):
    path.mkdir()
    pq.write_table(pa.table({"id": [1]}), path / "old.parquet")
    with pytest.raises(JobError, match="not a Delta table"):
        load(path, {"id": [2]})


def test_encrypted_fields_keep_their_tags(path, tmp_path):
    keygen(keys := tmp_path / "keys.json")
    keyring = {"path": str(keys)}
    job = {"steps": [{"type": "encrypt", "fields": ["email", "card.number"], "keyring": keyring}]}
    source = write_lines(tmp_path, {"id": 1, "day": "2024-05-01", "email": "secret-1", "card": {"number": 4111}})
    for window in (None, day(1)):
        table = load(path, source, window=window, job=job).dataset
    assert not any(b"secret" in file.read_bytes() for file in path.rglob("*.*"))
    assert compare(source, table, keys="id", keyring=keyring).summary.equal == 1
    with pytest.raises(JobError, match="would store it in clear"):
        load(path, source)


def test_a_compaction_can_read_and_replace_its_own_table(path):
    steps = [{"type": "tag", "primary_key": ["id"], "delta": ["v"]}]
    load(path, {"id": [1, 2], "v": [2, 2]}, job={"steps": steps})
    increment = {"type": "arrow", "data": pa.table({"id": [1, 2, 3], "v": [1, 3, 1]}), "steps": steps}
    assert compact(sources=[path, increment], sink={"type": "delta", "path": str(path), "mode": "replace"}).verified
    assert [row["v"] for row in read(path)] == [2, 3, 1]


@pytest.mark.parametrize(("damage", "message"), [("value", "a value at 'm.a'"), ("bytes", "damaged")])
def test_a_planted_corruption_is_not_published(path, monkeypatch, damage, message):
    load(path, {"id": [1], "m": [{"a": 1}]})
    before, put = sorted(path.rglob("*")), _LocalFolder.put
    changed = pa.BufferOutputStream()
    pq.write_table(pa.table({"id": [2], "m": [{"a": 3}]}), changed)
    planted = changed.getvalue().to_pybytes() if damage == "value" else b"PAR1"
    monkeypatch.setattr(_LocalFolder, "put", lambda folder, name, _: put(folder, name, planted))
    with pytest.raises(DataError, match=f"failed verification.*{message}.*Nothing was published"):
        load(path, {"id": [2], "m": [{"a": 2}]})
    assert sorted(path.rglob("*")) == before


def test_rows_are_written_as_they_come_however_many_partitions_there_are(path, monkeypatch):
    monkeypatch.setattr(files, "FILE_BYTES", 1)
    rows = pa.table({"id": range(60), "p": [n % 7 for n in range(60)]})
    write = files.FileTask.write
    monkeypatch.setattr(
        files.FileTask, "write", lambda task, batch: [write(task, own) for own in (batch[:9], batch[9:])]
    )
    assert ingest(source=rows, sink={"type": "delta", "path": str(path), "partition_by": "p"}).verified
    assert (len(DeltaTable(path).file_uris()), read(path)) == (14, rows.to_pylist())


def race(monkeypatch, other):
    """Run another writer after a load has chosen its version, and before it commits."""

    def lose_once(*arguments):
        monkeypatch.setattr(transaction, "write_commit", commit.write_commit)
        other()
        return commit.write_commit(*arguments)

    monkeypatch.setattr(transaction, "write_commit", lose_once)


@pytest.mark.parametrize("exists", [False, True])
def test_of_two_writers_of_the_same_rows_one_wins_whole(place, monkeypatch, exists):
    if exists:
        load_at(place, {"id": [1]})
    race(monkeypatch, lambda: load_at(place, {"id": [2, 3]}))
    with pytest.raises(TransientError, match="Another writer"):
        load_at(place, {"id": [4]})
    assert ids(open_table(place.folder)) == [2, 3]
    assert sum(name.endswith(".parquet") for name in place.names()) == 1 + exists


def test_writers_of_different_windows_both_succeed(path, monkeypatch):
    race(monkeypatch, lambda: load(path, days(a=1), window=day(1)))
    load(path, days(b=2), window=day(2))
    assert ids(path) == ["a", "b"]


def test_a_commit_whose_reply_is_lost_counts(path, monkeypatch):
    create_file = commit._create_file

    def lose_reply(*arguments):
        create_file(*arguments)
        raise ConnectionResetError

    monkeypatch.setattr(commit, "_create_file", lose_reply)
    load(path, {"id": [1]})
    assert ids(path) == [1]


def test_only_one_attempt_at_a_task_is_published(path, monkeypatch):
    write = Loader.write

    def write_twice(loader, batches, origin=None):
        held = list(batches)
        write(loader, held, origin)
        return write(loader, held, origin)

    monkeypatch.setattr(Loader, "write", write_twice)
    load(path, {"id": [1, 2], "p": ["a", "b"]}, partition_by=["p"])
    assert (ids(path), len(list(path.rglob("*.parquet")))) == ([1, 2], 2)


def test_a_checkpoint_is_written_now_and_then(path, monkeypatch):
    monkeypatch.setattr(transaction, "_CHECKPOINT_INTERVAL", 2)
    for number in range(4):
        load(path, {"id": [number], "p": ["é"]}, partition_by=["p"])
    assert (len(list(path.glob("_delta_log/*checkpoint.parquet"))), ids(path)) == (1, [3])


@pytest.mark.slow
def test_a_kill_at_any_step_leaves_the_old_rows_or_the_new(path):
    seen = []
    for step in count():
        load(path, {"id": [1, 2], "p": ["a", "b"]}, partition_by=["p"])
        command = [sys.executable, str(Path(__file__).with_name("killed_load.py")), str(path), str(step)]
        status = subprocess.run(command, check=False).returncode
        seen.append(ids(path))
        if status != -signal.SIGKILL:
            break
    assert (status, seen) == (0, [[1, 2]] * 4 + [[3, 4]] * 2)


def test_spark_writes_the_same_table(path, tmp_path, engine):
    source = write_lines(tmp_path, *({"id": n, "p": f"p{n % 2}", "m": {"a": [n]}} for n in range(5)))
    result = load(path, source, partition_by=["p"], job={"engine": engine})
    assert (result.verified, ids(path)) == (True, list(range(5)))
    assert_match(source, result.dataset, keys="id")
