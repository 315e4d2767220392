"""A wide row group gives the same rows whether it is decoded by columns or by rows."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_megadiff.formats.parquet import file
from airflow_provider_megadiff.fs.paths import locate
from airflow_provider_megadiff.spec.access import no_connections

ROWS = 3000


@pytest.fixture(scope="module")
def table():
    chance = np.random.default_rng(5)
    columns = {}
    for number in range(90):
        values = pa.array(chance.integers(2**62, size=ROWS), mask=chance.random(ROWS) < 0.01)
        columns[f"c{number}"] = values.cast(pa.string()) if number % 3 == 0 else values
    columns["c7"] = pa.StructArray.from_arrays([columns["c1"], columns["c3"]], ["a", "b"])
    columns["c8"] = pa.ListArray.from_arrays(np.arange(ROWS + 1, dtype=np.int32), columns["c2"])
    return pa.table(columns)


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Write a table and read it back. Also return the row groups that were read by columns."""
    groups, by_columns = [], file.read_by_columns
    monkeypatch.setattr(file, "BATCH_BYTES", 2**16)
    monkeypatch.setattr(file, "bytes_per_batch", lambda _: 2**18)
    monkeypatch.setattr(file, "read_by_columns", lambda *given: groups.append(given[1]) or by_columns(*given))

    def run(table, names, **options):
        pq.write_table(table, tmp_path / "wide.parquet", row_group_size=2000, use_dictionary=False, **options)
        footer = file.read_footer(locate(str(tmp_path / "wide.parquet"), None, no_connections))
        [reader] = file.plan_readers([footer], "auto")
        firsts, batches = zip(*reader.select(names).read(footer.row_groups), strict=True)
        assert list(firsts) == np.cumsum([0, *map(len, batches[:-1])]).tolist()
        assert max(map(len, batches)) < 1000
        return pa.Table.from_batches(batches), groups

    return run


@pytest.mark.parametrize("first", [0, 5])
def test_columns_of_one_page_are_read_a_few_at_a_time(table, read, first):
    names = table.column_names[first:]
    found, groups = read(table, names)
    assert groups == [0, 1]
    assert found.to_pydict() == table.select(names).to_pydict()


def test_columns_of_many_pages_are_read_a_few_rows_at_a_time(table, read):
    found, groups = read(table, table.column_names, data_page_size=1000, write_batch_size=100)
    assert groups == []
    assert found.to_pydict() == table.to_pydict()
