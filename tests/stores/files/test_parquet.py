"""Parquet files: splits, schemas that differ between files, folder partitions, INT96 times and damage."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.runtime.batches import BATCH_BYTES
from airflow_provider_megadiff.values.schema import ColumnKind
from tests.support.files import opened, places, read


@pytest.fixture
def save(write):
    def save(name, columns, **options):
        path = write(name, b"")
        pq.write_table(pa.table(columns), path, **options)
        return path

    return save


def test_row_groups_become_splits(save, tiny):
    file = save("a.parquet", {"n": range(10), "s": pa.array(["x"] * 10).dictionary_encode()}, row_group_size=3)
    with opened(file) as reading:
        assert (len(reading.splits), reading.rows) == (4, 10)
        assert reading.schema.arrow.types == [pa.int64(), pa.string()]
    assert read(file) == [{"n": n, "s": "x"} for n in range(10)]
    assert places(file) == [f"a.parquet, row {n}" for n in range(1, 11)]


def test_files_may_add_columns_and_widen_integers(save, tmp_path):
    save("a.parquet", {"n": pa.array([1], pa.int8()), "late": pa.nulls(1)})
    save("b.parquet", {"late": ["x"], "n": [2**53 + 1], "new": [[1]]})
    save("c.parquet", {"n": pa.array([], pa.int64())})
    assert read(tmp_path) == [{"n": 1}, {"n": 2**53 + 1, "late": "x", "new": [1]}]
    assert places(tmp_path) == ["a.parquet, row 1", "b.parquet, row 1"]
    save("d.parquet", {"n": [0.5]})
    with pytest.raises(DataError, match=r"d\.parquet: the column 'n' is double here, but long"):
        read(tmp_path)


def test_folder_names_give_untyped_columns(save, tmp_path):
    save("outside=1/day=007/city=S%C3%A3o Paulo/a.parquet", {"n": [1]})
    save("outside=1/day=__HIVE_DEFAULT_PARTITION__/n=2/a.parquet", {"n": [2]})
    assert read(tmp_path / "outside=1") == [{"n": 1, "day": "007", "city": "São Paulo"}, {"n": 2}]
    with opened(tmp_path / "outside=1/day=*/*/*.parquet") as reading:
        assert reading.schema["day"].kind is ColumnKind.UNTYPED


def test_a_json_column_is_a_document(save):
    file = save("a.parquet", {"j": pa.array(['{"b": 1.0, "a": 2}', "null"], pa.json_())})
    assert read(file) == [{"j": '{"a":2,"b":1}'}, {}]


def test_batches_stay_small_when_a_dictionary_hides_long_values(save):
    values = pa.DictionaryArray.from_arrays([0] * 1000, ["x" * 100_000])
    with opened(save("a.parquet", {"v": values}, store_schema=False)) as reading:
        sizes = [batch.nbytes for batch in reading.splits[0].read()]
    assert sum(sizes) > 10**8
    assert max(sizes) < 2 * BATCH_BYTES


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: b"",
        lambda whole: whole[:-9],
        lambda whole: b"id,v\n1,2\n",
        lambda whole: whole[:99] + b"!" + whole[100:],
    ],
)
def test_a_damaged_file_is_refused(save, damage):
    file = save("a.parquet", {"n": range(1000)}, write_page_checksum=True)
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(DataError, match=r"a\.parquet is cut off, damaged, or not Parquet"):
        read(file)


@pytest.mark.parametrize("columns", [{"v": ["é"]}, {"v": [["é"]]}, {"é": [1]}])
def test_text_that_is_not_utf8_is_refused(save, columns):
    file = save("a.parquet", columns, compression="none", store_schema=False)
    file.write_bytes(file.read_bytes().replace("é".encode(), b"\xe9\xe9"))
    with pytest.raises(DataError, match="damaged"):
        read(file)
