"""Programs that know nothing of the manifest read the committed rows, with the right values."""

from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.sinks import ParquetSink
from airflow_provider_megadiff.values.schema import UNBOUNDED_DECIMAL, Column, Schema
from tests.support.datasets import read, write, write_parts
from tests.support.outside_readers import EXPECTED, ROWS

pytestmark = pytest.mark.xdist_group("datasets")


def by_duckdb(pattern, select="*"):
    with duckdb.connect() as connection:
        return connection.read_parquet(str(pattern)).query("parts", f"SELECT {select} FROM parts").to_arrow_table()


def test_duckdb_reads_every_type_and_megadiff_restores_it(tmp_path):
    dataset = write(ParquetSink(path=tmp_path), *ROWS.to_batches())
    assert by_duckdb(tmp_path / "*.parquet").to_pylist() == EXPECTED
    assert read(dataset)[1] == ROWS


def test_staged_parts_are_hidden(place):
    place.write(1, 2, kind=ParquetSink)
    write_parts(place.writer(kind=ParquetSink), {"id": [3]})
    assert len(place.names()) == 4
    assert pq.read_table(place.folder.path, filesystem=place.folder.fs)["id"].to_pylist() in ([1, 2], [2, 1])
    assert sum(name.endswith(".parquet") or name.startswith("part") for name in place.names()) == 2


def test_a_task_that_outlives_the_commit_adds_no_rows(local):
    with local.writer(kind=ParquetSink) as writer:
        straggler = writer.prepare(Schema((Column("id", pa.int64()),)))
        draft = write_parts(writer, {"id": [1]})
        writer.commit(draft)
    straggler.write([pa.record_batch({"id": [1]})])
    assert by_duckdb(f"{local.path}/**/*.parquet")["id"].to_pylist() == [1]
    local.write(2)
    assert len(local.names()) == 2


def test_a_folder_of_staged_parts_is_an_unfinished_dataset(local):
    write_parts(local.writer(), {"id": [1]})
    with pytest.raises(JobError, match="that the job which writes it has finished"):
        read(local.path)


def write_numbers(folder, *texts):
    schema = Schema((Column.document("n", UNBOUNDED_DECIMAL),))
    dataset = write(
        ParquetSink(path=folder), *(pa.record_batch([[text]], schema.arrow) for text in texts), schema=schema
    )
    found, table = read(dataset)
    assert (found["n"].declared, table["n"].to_pylist()) == (UNBOUNDED_DECIMAL, list(texts))


def test_a_declared_type_does_not_depend_on_the_values(tmp_path):
    for night, texts in enumerate([[], [None], ["5"], ["5.25", "-0.000000000000000001", "0.000000000000000001"]]):
        write_numbers(tmp_path / str(night), *texts)
        assert pq.read_table(tmp_path / str(night)).schema.types == [UNBOUNDED_DECIMAL]
    assert by_duckdb(tmp_path / "*/*.parquet", "sum(n) AS total")["total"].to_pylist() == [Decimal("10.25")]


@pytest.mark.parametrize("misfit", ["NaN", "1" + "0" * 20, "0." + "1" * 19, '"5"', "[5]"])
def test_a_value_outside_the_declared_type_makes_the_column_exact_text(tmp_path, misfit):
    write_numbers(tmp_path, "5.25", misfit)
    assert set(by_duckdb(tmp_path / "*.parquet")["n"].to_pylist()) == {"5.25", misfit}
