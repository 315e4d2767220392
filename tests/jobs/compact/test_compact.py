import subprocess
import sys
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

from airflow_provider_megadiff.errors import CancelledError, DataError, JobError, TransientError
from airflow_provider_megadiff.jobs import latest as choosing
from airflow_provider_megadiff.jobs.compact.run import compact
from airflow_provider_megadiff.jobs.ingest.run import ingest
from airflow_provider_megadiff.jobs.latest import ROW, Versions
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.runtime.partitioning import Partition
from airflow_provider_megadiff.runtime.workspace import local_workspace
from airflow_provider_megadiff.spec.access import no_connections
from airflow_provider_megadiff.stores.registry import open_source
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Encryption
from tests.support import increments
from tests.support.datasets import read
from tests.support.docs import blocks
from tests.support.increments import dataset, day, row_texts


@pytest.fixture
def out(tmp_path):
    return {"type": "parquet", "path": tmp_path / "out"}


def rows_of(result, *names):
    table = read(result.dataset)[1]
    return sorted(zip(*(table[name].to_pylist() for name in names), strict=True))


def window_of(source):
    with open_source(source, no_connections) as reading:
        return reading.window


@given(increments.increments, increments.tags, st.sampled_from(list(increments.SINKS)))
def test_it_agrees_with_the_model_and_is_idempotent(tmp_path_factory, inputs, tags, part_format):
    folder = tmp_path_factory.mktemp("compact")
    sources, sink = increments.datasets(folder, inputs, *tags), {"type": part_format, "path": folder / "out"}
    expected = increments.model(inputs, *tags)
    result = compact(sources=sources, sink=sink)
    assert row_texts(result.dataset) == expected
    assert result.to_dict() == {
        "format": 1,
        "rows_read": sum(len(rows) for _, parts in inputs for rows in parts),
        "rows_rejected": 0,
        "skipped": {},
        "rows_written": len(expected),
        "rows_superseded": 0,
        "verified": False,
        "path": str(folder / "out"),
    }
    before = read(result.dataset)[0], window_of(result.dataset)
    assert row_texts(compact(sources=result.dataset, sink=sink).dataset) == expected
    assert (read(result.dataset)[0], window_of(result.dataset)) == before


@given(increments.increments, increments.tags)
def test_a_part_that_does_not_fit_gives_the_same_rows(tmp_path_factory, inputs, tags):
    inputs = [(None, parts) for _, parts in inputs]
    schema = read(increments.datasets(tmp_path_factory.mktemp("compact"), inputs[:1], *tags)[0])[0]
    batches = [
        Versions(schema, "input", schema.names, rank, 0, native_key=False).of(
            pa.RecordBatch.from_pylist(rows, increments.COLUMNS), set()
        )
        for rank, (_, parts) in enumerate(inputs)
        for rows in parts
    ]
    with local_workspace(None, None, Monitor()) as workspace, pytest.MonkeyPatch.context() as patch:
        patch.setattr("airflow_provider_megadiff.runtime.batches.BATCH_ROWS", 2)
        patch.setattr(choosing, "BATCH_BYTES", 100)
        kept = list(
            choosing.latest_versions(
                dict.fromkeys(range(3), schema), Partition([lambda: iter(batches)], False, workspace)
            )
        )
    assert sorted(increments.text(row) for batch in kept for row in batch[ROW].to_pylist()) == increments.model(
        inputs, *tags
    )


def test_rows_past_the_memory_limit_and_a_hot_key(tmp_path, out):
    ids = np.arange(300_000)
    old = {"id": ids, "at": np.ones_like(ids), "note": pa.array(ids).cast(pa.string())}
    hot = [
        {"id": np.full(100_000, 7), "at": ids[:100_000] + turn, "note": [f"hot {turn}"] * 100_000} for turn in (5, 9)
    ]
    sources = [dataset(tmp_path / "hot", *hot), dataset(tmp_path / "old", old)]
    table = read(compact(sources=sources, sink=out, memory_limit="16MB").dataset)[1].sort_by("id")
    assert table["id"].to_pylist() == ids.tolist()
    assert table["note"].to_pylist() == ["hot 9" if n == 7 else str(n) for n in ids]


def test_the_sink_may_be_a_source_and_its_window_grows(tmp_path, out):
    snapshot = compact(sources=dataset(tmp_path / "1", {"id": [1, 2], "at": [1, 1]}, window=day(1)), sink=out).dataset
    second = dataset(tmp_path / "2", {"id": [2, 3], "at": [2, 2]}, window=day(2))
    result = compact(sources=[f"{out['path']}/", second], sink=out)
    assert rows_of(result, "id", "at") == [(1, 1), (2, 2), (3, 2)]
    assert window_of(snapshot) == day(1, 2)
    assert len(list(out["path"].glob("*.parquet"))) == 1
    with pytest.raises(JobError, match="replace: true"):
        compact(sources=second, sink=out)


def test_of_two_jobs_that_add_to_one_snapshot_neither_loses_the_others_rows(tmp_path, out):
    snapshot = dataset(out["path"], {"id": [1], "at": [1]})
    mine, theirs = (dataset(tmp_path / str(n), {"id": [n], "at": [1]}) for n in (2, 3))

    class Overtaken(Monitor):
        def begin(self, phase, total_rows=None):
            if phase == "Matching rows":
                compact(sources=[snapshot, theirs], sink=out)

    with pytest.raises(TransientError):
        compact(sources=[snapshot, mine], sink=out, monitor=Overtaken())
    assert rows_of(compact(sources=[snapshot, mine], sink=out), "id") == [(1,), (2,), (3,)]


def test_a_cancelled_job_commits_nothing(tmp_path, out):
    class Cancelling(Monitor):
        def begin(self, phase, total_rows=None):
            if phase == "Matching rows":
                self.cancel()

    with pytest.raises(CancelledError):
        compact(sources=dataset(tmp_path / "in", {"id": [1], "at": [1]}), sink=out, monitor=Cancelling())
    assert not out["path"].exists()


def test_a_glob_stands_for_the_datasets_that_are_committed(tmp_path, out):
    for name in ("02", "01"):
        dataset(tmp_path / "daily" / name, {"id": [1], "at": [1], "day": [name]})
    (tmp_path / "daily" / "03").mkdir()
    for source in (tmp_path / "daily/*", {"type": "dataset", "path": f"file://{tmp_path}/dai*/0?/"}):
        result = compact(sources=source, sink=out)
        assert (result.rows_read, rows_of(result, "day")) == (2, [("02",)])
    with pytest.raises(JobError, match="No file matches"):
        compact(sources=tmp_path / "weekly/*", sink=out)


@pytest.mark.parametrize(
    ("older", "newer", "column"),
    [
        (date(2024, 1, 9), date(2024, 1, 10), None),
        (datetime(1969, 1, 1, tzinfo=UTC), datetime(2024, 1, 1, tzinfo=UTC), None),
        (pa.scalar(2**63 - 1, pa.uint64()), pa.scalar(2**63, pa.uint64()), None),
        ("9", "10", Column.untyped("at")),
        ("2024-01-01T12:00:00+09:00", "2024-01-01 04:00:00Z", Column.untyped("at")),
        ('"2024-01-01T00:00:00.000001Z"', '"2024-01-01T00:00:00.000001001Z"', Column.document("at")),
        ('"1969-12-31T23:59:59.999999999Z"', '"9999-12-31"', Column.document("at")),
        ("9007199254740992", "9007199254740993", Column.document("at")),
    ],
)
def test_deltas_compare_by_value(tmp_path, out, older, newer, column):
    sources = [
        dataset(tmp_path / name, {"id": [1], "at": pa.array([at]), "note": [name]}, columns=[column] if column else [])
        for name, at in (("newer", newer), ("older", older))
    ]
    assert rows_of(compact(sources=sources, sink=out), "note") == [("newer",)]


@pytest.mark.parametrize("part_format", increments.SINKS)
def test_keys_and_deltas_inside_documents(tmp_path, part_format):
    one, text, later = '{"at":1,"id":1}', '{"at":1,"id":"1"}', '{"at":2,"id":1,"more":[1.5]}'
    tags = {"key": ["doc.id"], "delta": ["doc.at"], "columns": [Column.document("doc")]}
    sources = [dataset(tmp_path / "a", {"doc": [later]}, **tags), dataset(tmp_path / "b", {"doc": [one, text]}, **tags)]
    result = compact(sources=sources, sink={"type": part_format, "path": tmp_path / "out"})
    assert rows_of(result, "doc") == [(text,), (later,)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"id": [1, None], "at": [1, 1]}, r"in/part-\S+, row 2: field 'id': the primary key is null"),
        ({"id": [1, 2], "at": [None, 1]}, r"row 1: field 'at': the delta is null"),
        ({"id": [1, 2], "at": ["1", "01/02/2024"]}, r"row 2: field 'at': the delta is neither a time"),
        ({"id": [1], "at": [1.5]}, "neither a time, .* nor a whole number"),
        ({"id": [1, 2], "at": ["1", "2024-01-01"]}, "mixes timestamps and numbers"),
    ],
)
def test_bad_keys_and_deltas_are_named_and_nothing_is_written(tmp_path, out, rows, message):
    with pytest.raises(DataError, match=message):
        compact(sources=dataset(tmp_path / "in", rows), sink=out)
    assert not out["path"].exists()


def test_added_columns_become_nullable_and_tags_are_kept(tmp_path, out):
    cipher = Column(
        "email", pa.string(), protected=((),), encrypted=(Encryption((), "aes_gcm", pa.string(), ColumnKind.TYPED),)
    )
    required = Column("size", pa.int64(), nullable=False)
    old = {"id": [1], "at": [1], "email": ["md1:a:AAAA"], "note": [None]}
    new = {"id": [2], "at": [1], "size": [5], "email": ["md1:b:BBBB"], "note": ["x"]}
    sources = [
        dataset(tmp_path / "new", new, window=day(2), columns=[cipher, required]),
        dataset(tmp_path / "old", old, window=day(1), columns=[cipher]),
    ]
    result = compact(sources=sources, sink=out)
    assert rows_of(result, "id", "email", "note", "size") == [(1, "md1:a:AAAA", None, None), (2, "md1:b:BBBB", "x", 5)]
    schema = read(result.dataset)[0]
    assert (schema["email"], schema["size"].nullable) == (cipher, True)
    assert (schema.primary_key, schema.delta) == ((("id",),), (("at",),))


ENCRYPTED = Column("v", pa.string(), encrypted=(Encryption((), "aes_gcm", pa.string(), ColumnKind.TYPED),))


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ({"v": [1]}, {}, r"b: the column 'v' is long here, but string in \S+a"),
        ({"v": ['"x"']}, {"columns": [Column.document("v")]}, "is JSON here, but string"),
        ({"v": ["x"]}, {"columns": [ENCRYPTED]}, "is encrypted by aes_gcm"),
        ({"v": ["x"]}, {"delta": []}, r"delta \[at\], but \S+b with primary key \[id\] and delta \[\]"),
        ({"v": ["x"]}, {"key": []}, "b has no primary key"),
    ],
)
def test_other_changes_of_schema_are_refused(tmp_path, out, rows, settings, message):
    base = {"id": [1], "at": [1]}
    sources = [dataset(tmp_path / "a", base | {"v": ["x"]}), dataset(tmp_path / "b", base | rows, **settings)]
    with pytest.raises(JobError, match=message):
        compact(sources=sources, sink=out)


def test_a_bare_path_takes_the_format_that_is_there_or_else_the_first_sources(tmp_path):
    avro, jsonl = (dataset(tmp_path / name, {"id": [1], "at": [1]}, part_format=name) for name in ("avro", "jsonl"))
    for sources in ([avro, jsonl], [jsonl]):
        compact(sources=sources, sink=tmp_path / "out")
        assert [file.suffix for file in (tmp_path / "out").glob("part-*")] == [".avro"]


def test_the_manuals_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks("docs/compaction.md", "python")[0], {})
    program, *arguments = blocks("docs/compaction.md", "sh")[0].split()
    subprocess.run([Path(sys.executable).with_name(program), *arguments], check=True)
    rows = read("snapshot")[1].sort_by("id")
    assert rows.select(["id", "status"]).to_pydict() == {"id": [1, 2, 3], "status": ["new", "paid", "new"]}


def test_a_field_that_cleansing_named_in_two_ways_is_not_mixed_with_another(tmp_path):
    steps = [{"type": "cleanse"}, {"type": "tag", "primary_key": ["id"]}]
    for name, row in {"one": '{"id": 1, "a b": 1, "a-b": 2}', "two": '{"id": 2, "a-b": 2}'}.items():
        (file := tmp_path / f"{name}.json").write_text(row)
        ingest(source=file, steps=steps, sink={"type": "avro", "path": tmp_path / name})
    with pytest.raises(JobError, match=r"'a-b' is named 'a_b_2' in .*one, but 'a_b' in .*two"):
        compact(sources=[tmp_path / "one", tmp_path / "two"], sink=tmp_path / "both")
