"""A snapshot that grows day by day holds what one compaction of all the days would, and never loses a key unasked."""

import json
import shutil
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings, strategies as st

from airflow_provider_megadiff import compact, compare, ingest
from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.spec.sinks import ParquetSink
from airflow_provider_megadiff.stores.dataset.writer import DatasetWriter
from airflow_provider_megadiff.values.schema import Column
from tests.support import increments
from tests.support.cli import run_command
from tests.support.datasets import read, write_parts
from tests.support.increments import dataset, day, row_texts

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(number, values, path=None, **settings):
    """Write a day whose rows all have one delta, so that only windows and positions can tell them apart."""
    rows = {"id": list(values), "at": [1] * len(values), "v": list(values.values())}
    return dataset(path or f"daily/{number}", rows, window=day(number), **settings)


def values_of(source):
    table = read(source)[1]
    return dict(zip(table["id"].to_pylist(), table["v"].to_pylist(), strict=True))


@settings(max_examples=25)
@given(st.data(), increments.tags, st.sampled_from(list(increments.SINKS)))
def test_any_grouping_with_reloads_equals_one_compaction(tmp_path_factory, data, tags, part_format):
    folder = tmp_path_factory.mktemp("grouping")
    inputs = [*data.draw(increments.increments), *data.draw(increments.increments)]
    days = [number for number, _ in inputs]
    reloadable = [position for position, number in enumerate(days) if number and days.count(number) == 1]
    current, loads = list(inputs), list(inputs)
    for position in data.draw(st.lists(st.sampled_from(reloadable), max_size=2)) if reloadable else []:
        number, parts = current[position]
        note = data.draw(st.sampled_from([None, "corrected"]))
        added = data.draw(increments.increments)[0][1]
        current[position] = number, [*([row | {"note": note} for row in rows] for rows in parts), *added]
        loads.append(current[position])

    sources = increments.datasets(folder / "loads", loads, *tags)
    while len(sources) > 1:
        start = data.draw(st.integers(0, len(sources) - 2))
        end = data.draw(st.integers(start + 2, len(sources)))
        path = sources[start].path if data.draw(st.booleans()) else folder / f"group of {len(sources)}"
        sources[start:end] = [compact(sources=sources[start:end], sink={"type": part_format, "path": path}).dataset]

    at_once = compact(sources=increments.datasets(folder / "current", current, *tags), sink=folder / "at once")
    assert row_texts(sources[0]) == row_texts(at_once.dataset) == increments.model(current, *tags)


@pytest.mark.parametrize("part_format", increments.SINKS)
@pytest.mark.parametrize("columns", [[], [Column.document("v")]])
def test_a_reloaded_day_corrects_its_own_rows_and_no_later_ones(part_format, columns):
    settings = {"part_format": part_format, "columns": columns}
    days = [load(1, {1: "10", 2: "10"}, **settings), load(2, {2: "20", 3: "20"}, **settings)]
    compact(sources=days, sink="snap")
    compact(sources=["snap", load(1, {1: "11", 2: "11"}, **settings)], sink="snap")
    assert values_of("snap") == {1: "11", 2: "20", 3: "20"}
    compact(sources=["snap", load(2, {2: "21", 3: "20"}, **settings)], sink="snap")
    assert values_of("snap") == {1: "11", 2: "21", 3: "20"}


@pytest.mark.parametrize("snapshot", ["lake/snap", "lake", "lake/s*", {"type": "parquet", "path": "lake/s*/*.parquet"}])
def test_a_snapshot_knows_its_rows_windows_by_whichever_path_it_is_read(snapshot):
    compact(sources=[load(1, {1: "old"}), load(3, {2: "third"})], sink="lake/snap")
    result = compact(sources=[snapshot, load(2, {1: "second", 2: "second"})], sink="out")
    assert values_of(result.dataset) == {1: "second", 2: "third"}


def test_windows_follow_their_rows_through_spills_and_across_parts(monkeypatch):
    monkeypatch.setattr("airflow_provider_megadiff.stores.dataset.parts.PART_BYTES", 1)
    keys = range(200_000)
    days = [load(number, dict.fromkeys(keys[::number], number)) for number in (1, 2, 3)]
    for sink, limit in (("roomy", None), ("tight", "16MB")):
        compact(sources=days, sink=sink, memory_limit=limit)
        assert len(list(Path(sink).glob("*.parquet"))) > 1
        compact(sources=[sink, load(2, dict.fromkeys(keys, 0), "again")], sink=sink, memory_limit=limit)
        assert values_of(sink) == {key: 0 if key % 3 else 3 for key in keys}


def test_no_reader_sees_the_windows():
    compact(sources=[load(1, {1: "a"}), load(2, {2: "b"})], sink="snap")
    assert compare("snap", pa.table({"id": [1, 2], "at": [1, 1], "v": ["a", "b"]})).matches
    assert pq.read_table("snap").column_names == duckdb.sql("from 'snap/*.parquet'").columns == ["id", "at", "v"]
    assert run_command("show", "snap").stdout.split("\n")[0].split() == ["id", "at", "v"]


def test_the_stored_snapshot_still_knows_its_rows_windows():
    snapshot = FIXTURES / "format-2" / "snapshot"
    assert values_of(snapshot) == {0: "no window", 1: "first", 2: "second", 3: "third"}
    result = compact(sources=[snapshot, load(2, dict.fromkeys(range(4), "again"))], sink="out")
    assert values_of(result.dataset) == {0: "again", 1: "again", 2: "again", 3: "third"}


@pytest.mark.parametrize("part_format", increments.SINKS)
def test_datasets_of_the_first_format_compact_in_place(part_format):
    released = FIXTURES / "format-1" / part_format
    shutil.copytree(released, "snap")
    assert compact(sources=["snap", released], sink="snap").rows_written == 2
    assert compare("snap", released).matches


def test_a_column_that_another_source_adds_does_not_decide_a_tie():
    tied = dataset("tied", {"id": [1, 1], "at": [1, 1], "v": [1, 12]})
    other = dataset("other", {"id": [2], "at": [1], "v": [0], "w": [0]})
    alone, together = compact(sources=tied, sink="alone"), compact(sources=[tied, other], sink="together")
    assert values_of(alone.dataset)[1] == values_of(together.dataset)[1]


@pytest.mark.parametrize("part_format", increments.SINKS)
def test_columns_may_widen_come_and_go(part_format):
    narrow = {"id": pa.array([1, 2], pa.int32()), "at": pa.array([1, 1], pa.int16()), "v": [Decimal("1.5")] * 2}
    dataset("daily/1", narrow | {"gone": ["x", "x"]}, part_format=part_format)
    compact(sources="daily/*", sink="snap")
    dataset("daily/2", {"id": [2, 2**40], "at": [2**40] * 2, "v": [Decimal("100.125")] * 2}, part_format=part_format)
    compact(sources="daily/*", sink=shutil.copytree("snap", "rebuilt"))
    compact(sources=["snap", "daily/2"], sink="snap")
    assert read("snap")[0].columns == read("daily")[0].columns
    assert (
        widened_rows("snap")
        == widened_rows("rebuilt")
        == [(1, "1.500", "x"), (2, "100.125", None), (2**40, "100.125", None)]
    )


def widened_rows(source):
    return sorted((row["id"], str(row["v"]), row["gone"]) for row in read(source)[1].to_pylist())


def test_a_compaction_that_would_delete_keys_is_refused_until_it_is_told_to_replace():
    dataset("snap", {"id": [1, 2, 2], "at": [1, 1, 1], "v": ["a", "b", "b"]})
    dataset("tuesday", {"id": [2, 3], "at": [2, 2], "v": ["c", "d"]})
    before = sorted(Path("snap").iterdir())
    refused = run_command("compact", "tuesday", "--out", "snap")
    assert (refused.returncode, "keys that no source has (in 1 of its rows)" in refused.stderr) == (2, True)
    assert sorted(Path("snap").iterdir()) == before
    assert run_command("compact", "tuesday", "--out", "snap", "--replace").returncode == 0
    assert values_of("snap") == {2: "c", 3: "d"}


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ({"id": ["1"]}, {}, "keys that no source has"),
        ({"id": [1, None]}, {}, "primary key is null"),
        ({"id": [1], "shop": ["a"]}, {"key": ["id", "shop"]}, "not tagged with the sources' primary key"),
        ({"other": [1]}, {"key": []}, "not tagged with the sources' primary key"),
    ],
)
def test_other_keys_in_the_sink_are_not_deleted_either(rows, settings, message):
    dataset("snap", rows, delta=[], **settings)
    with pytest.raises(JobError, match=message):
        compact(sources=dataset("new", {"id": [1], "at": [1]}), sink="snap")
    assert read("snap")[1].to_pydict() == rows


def test_a_window_on_the_sink_as_a_source_deletes_no_key_unasked():
    in_day = int(day(1).start.timestamp() * 1000)
    dataset("snap", {"id": [1, 2], "at": [in_day, 0], "v": ["a", "b"]})
    with pytest.raises(JobError, match="keys that no source has"):
        compact(sources={"type": "dataset", "path": "snap", "window": day(1)}, sink="snap")


def test_all_the_days_rebuild_a_snapshot_without_merging_it_in():
    load(1, {1: "old"})
    compact(sources="daily/*", sink="snap")
    dataset("daily/1", {"id": [1], "at": [0], "v": ["earlier"]}, window=day(1))
    load(2, {2: "new"})
    assert compact(sources="daily/*", sink="snap").rows_read == 2
    assert values_of("snap") == {1: "earlier", 2: "new"}


@pytest.mark.parametrize("pattern", ["daily/*", "daily/?/", "daily/**", "da*/[0-9]"])
def test_a_day_without_a_manifest_is_skipped_and_named(pattern):
    load(1, {1: "a"})
    load(2, {2: "b"})
    Path("daily/2/_manifest.json").unlink()
    write_parts(DatasetWriter(ParquetSink(path="daily/3"), None), {"id": [3]})
    result = compact(sources=pattern, sink="snap")
    assert values_of("snap") == {1: "a"}
    assert [name[-7:] for name in result.to_dict()["skipped"]["no_manifest"]["names"]] == ["daily/2", "daily/3"]


def test_the_command_names_the_skipped_day():
    load(1, {1: "a"})
    load(2, {2: "b"})
    Path("daily/2/_manifest.json").unlink()
    done = run_command("compact", "daily/*", "--out", "snap")
    assert (done.returncode, "daily/2" in done.stdout + done.stderr) == (0, True)


@pytest.mark.parametrize(
    ("delta", "accepted"),
    [
        ("2024-05-01T00:00:00.123456789Z", True),
        ("9999-12-31", True),
        (-(2**63), True),
        ("2024-05-01T00:00:00.1234567891Z", False),
        ("9999-12-31T00:00:00.123456789Z", False),
        (2**63, False),
        ("10:00:00", False),
        (1.5, False),
    ],
)
def test_tag_and_compact_accept_the_same_deltas(delta, accepted):
    Path("in.jsonl").write_text(json.dumps({"id": 1, "at": delta}))
    tag = {"type": "tag", "primary_key": "id", "delta": "at"}
    stored = dataset("stored", {"id": [1], "at": [json.dumps(delta)]}, columns=[Column.document("at")])
    for job in (
        lambda: ingest(source="in.jsonl", steps=[tag], sink={"type": "jsonl", "path": "tagged"}),
        lambda: compact(sources=stored, sink="snap"),
    ):
        if accepted:
            assert job().rows_written == 1
        else:
            with pytest.raises(DataError, match="neither a time"):
                job()


def test_tag_refuses_a_whole_decimal_that_is_too_large_to_order():
    rows, tag = pa.table({"at": [Decimal(2**63)]}), {"type": "tag", "delta": "at"}
    with pytest.raises(DataError, match="neither a time"):
        ingest(source=rows, steps=[tag], sink={"type": "jsonl", "path": "tagged"})
