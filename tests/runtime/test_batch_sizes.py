"""Batches are bounded by the bytes of their decoded values, however those are stored and wherever their size jumps."""

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_megadiff.formats.parquet.file import plan_readers, read_footer
from airflow_provider_megadiff.fs.paths import locate
from airflow_provider_megadiff.runtime import batches
from airflow_provider_megadiff.runtime.batches import cut, cut_by_size
from airflow_provider_megadiff.spec.access import no_connections
from airflow_provider_megadiff.values.sizes import measure_rows
from tests.support.capped import read_capped

SMALL_BATCH = 2**16
LONG = "x" * 5000
SHORT_THEN_LONG = ["a"] * 3000 + [LONG] * 600 + ["a"] * 3000


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", SMALL_BATCH // 4)


def size_of(batch):
    return int(measure_rows(batch.columns, len(batch)).sum())


TEXTS = ["skipped", "abc", None, "a longer value, held out of line"]
LISTS = [["skipped"], ["ab", None], None, []]


@pytest.mark.parametrize(
    ("values", "sizes"),
    [
        (pa.array([True, None, False]), [8, 8]),
        (pa.array([b"x" * 20] * 3, pa.binary(20)), [20, 20]),
        *((pa.array(TEXTS, text), [11, 8, 40]) for text in (pa.string(), pa.large_string(), pa.string_view())),
        (pa.array(TEXTS, pa.json_()), [11, 8, 40]),
        (pa.array(["a", "abc", "abc", "a"]).dictionary_encode(), [11, 11, 9]),
        (pa.array([None, None], pa.dictionary(pa.int8(), pa.string())), [8]),
        (pa.RunEndEncodedArray.from_arrays([3, 4], ["abc", "a"]), [11, 11, 9]),
        *((pa.array(LISTS, of(pa.string())), [26, 8, 8]) for of in (pa.list_, pa.large_list, pa.list_view)),
        (pa.array([["a"], ["abc"], ["ab"]], pa.list_(pa.string(), 1)), [19, 18]),
        (pa.array([[], [True] * 100]), [808]),
        (pa.array([{"a": "", "b": 1}, {"a": "abc", "b": 1}]), [27]),
        (pa.array([[("k", 1)], [("key", 1), ("k", 2)]], pa.map_(pa.string(), pa.int8())), [60]),
    ],
)
def test_values_are_measured_as_decoded(values, sizes):
    assert measure_rows([values[1:]], len(sizes)).tolist() == sizes
    assert measure_rows([values[:0]], 0).tolist() == []


def test_rows_are_cut_by_their_sizes():
    assert cut_by_size(np.array([4, 4, 4, 50, 1, 1]), 10) == [slice(0, 3), slice(3, 4), slice(4, 6)]
    assert cut_by_size(np.array([], np.int64)) == []


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("encode", [pa.array, lambda texts: pa.array(texts).dictionary_encode()])
def test_a_large_batch_is_cut_and_a_small_one_is_not(encode):
    whole = pa.record_batch({"text": encode(SHORT_THEN_LONG)})
    pieces = list(cut([whole]))
    assert max(map(size_of, pieces)) <= SMALL_BATCH + len(LONG)
    assert [text for piece in pieces for text in piece["text"].to_pylist()] == SHORT_THEN_LONG
    assert list(map(len, cut([whole[:3000]]))) == [3000]


def write_with_arrow(values, **options):
    return lambda path: pq.write_table(pa.table({"id": range(len(values)), "value": values}), path, **options)


def write_with_duckdb(path):
    duckdb.from_arrow(pa.table({"value": SHORT_THEN_LONG})).write_parquet(str(path))


JUMPING_FILES = {
    "dictionary": write_with_arrow(SHORT_THEN_LONG),
    "dictionary after nulls": write_with_arrow([None] * 3000 + [LONG] * 600),
    "dictionary after distinct values": write_with_arrow([*map(str, range(3000)), *[LONG] * 600]),
    "dictionary by DuckDB": write_with_duckdb,
    "dictionary of bytes": write_with_arrow(pa.array(SHORT_THEN_LONG, pa.binary()), compression="zstd"),
    "dictionary of JSON": write_with_arrow(pa.array([f'"{text}"' for text in SHORT_THEN_LONG], pa.json_())),
    "dictionary type": write_with_arrow(pa.array(SHORT_THEN_LONG).dictionary_encode()),
    "dictionary in lists": write_with_arrow([[]] * 3000 + [[LONG]] * 600),
    "dictionary in maps": write_with_arrow(
        pa.array([[("k", text)] for text in SHORT_THEN_LONG], pa.map_(pa.string(), pa.string()))
    ),
    "plain": write_with_arrow(SHORT_THEN_LONG, use_dictionary=False),
    "plain in a later row group": write_with_arrow(SHORT_THEN_LONG, use_dictionary=False, row_group_size=3000),
    "plain in many row groups": write_with_arrow(SHORT_THEN_LONG, use_dictionary=False, row_group_size=10),
    "run-length lists": write_with_arrow([[1]] * 3000 + [[1] * 700] * 600 + [[1]] * 3000),
}


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("name", JUMPING_FILES)
def test_parquet_is_decoded_in_bounded_batches(tmp_path, monkeypatch, name):
    monkeypatch.setattr("airflow_provider_megadiff.formats.parquet.sizing._CAUTIOUS_BYTES", 2**9)
    path = tmp_path / "rows.parquet"
    JUMPING_FILES[name](path)
    footer = read_footer(locate(str(path), None, no_connections).pin())
    read = [batch for _, batch in plan_readers([footer])[0].read(footer.row_groups)]
    assert max(map(size_of, read)) <= 5 * SMALL_BATCH
    assert pa.Table.from_batches(read).to_pylist() == pq.read_table(path).to_pylist()


def test_a_damaged_footer_does_not_end_the_process(tmp_path):
    whole = tmp_path / "whole.parquet"
    write_with_arrow([["a"], None], store_schema=False, row_group_size=1)(whole)
    data = whole.read_bytes()
    footer = range(len(data) - 8 - int.from_bytes(data[-8:-4], "little"), len(data) - 8)
    files = {tmp_path / f"{at}.parquet": data[:at] + b"\0" + data[at + 1 :] for at in footer if data[at] in (2, 4)}
    for file, damaged in files.items():
        file.write_bytes(damaged)
    assert any("histogram" in outcome or "damaged" in outcome for outcome in read_capped(files, seconds=30))


def test_ordinary_parquet_is_still_read_in_large_batches(tmp_path):
    numbers = np.random.default_rng(1).integers(0, 10**6, 100_000)
    texts = [pa.array(numbers % bound).cast(pa.string()) for bound in (5, 5000, 10**6)]
    pq.write_table(pa.table([numbers, *texts], list("abcd")), tmp_path / "rows.parquet")
    footer = read_footer(locate(str(tmp_path / "rows.parquet"), None, no_connections).pin())
    assert len(list(plan_readers([footer])[0].read(footer.row_groups))) <= 4
