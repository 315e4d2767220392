"""A SQL number without a precision is stored in one type, whatever the values of a run."""

from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from airflow_provider_megadiff import compact, compare, ingest
from tests.support.ingest import tag
from tests.support.jdbc import database, execute_jdbc, through_driver
from tests.support.postgres import execute
from tests.support.reading import WITH_SERVERS

pytestmark = WITH_SERVERS

DECIMAL = pa.decimal128(38, 18)


def stored(source, folder):
    result = ingest(source=source, steps=[tag(primary_key=["id"])], sink={"type": "parquet", "path": folder})
    assert compare(source, result.dataset, allow_empty=True).summary.verdict == "match"
    return pq.read_table(folder)


def test_nights_of_a_bare_numeric_add_up(postgres, name, tmp_path):
    execute(postgres, f"CREATE TABLE {name} (id int, n numeric, list numeric[])")
    execute(postgres, f"INSERT INTO {name} VALUES (1, 5, '{{}}'), (2, 5.25, '{{1.5,NULL}}'), (3, NULL, NULL)")
    for night in range(4):
        source = {"type": "postgres", "url": postgres, "query": f"SELECT * FROM {name} WHERE id = {night}"}
        types = stored(source, tmp_path / f"night{night}").schema.types
        assert (types[1], types[2].value_type) == (DECIMAL, DECIMAL)
    assert duckdb.read_parquet(f"{tmp_path}/*/*.parquet").sum("n").fetchall() == [(Decimal("10.25"),)]
    snapshot = compact(sources=[tmp_path / "night1", tmp_path / "night3"], sink=tmp_path / "snapshot")
    assert pq.read_table(snapshot.path)["n"].type == DECIMAL


def test_numbers_that_do_not_fit_are_exact_text(postgres, tmp_path):
    query = "SELECT 1 AS id, 1e25 + 0.5 AS large, 'NaN'::numeric AS nan, 0.1234567890123456789 AS long"
    table = stored({"type": "postgres", "url": postgres, "query": query}, tmp_path)
    assert table.to_pylist() == [{"id": 1, "large": f"{10**25}.5", "nan": "NaN", "long": "0.1234567890123456789"}]


def test_postgresql_over_jdbc(postgres, tmp_path):
    query = "SELECT 1 AS id, 5::numeric AS n, '{5}'::numeric[] AS ns, '{5}'::float8[] AS fs, '{}'::int[] AS none"
    _, number, *lists = stored(through_driver(postgres) | {"query": query}, tmp_path).schema.types
    assert (number, [each.value_type for each in lists]) == (DECIMAL, [DECIMAL, pa.float64(), pa.int64()])


def test_a_snapshot_takes_the_declared_type_from_any_input(postgres, tmp_path):
    for name, value in {"json": "'1'::jsonb", "numeric": "5::numeric"}.items():
        stored({"type": "postgres", "url": postgres, "query": f"SELECT '{name}' AS id, {value} AS n"}, tmp_path / name)
    snapshot = compact(sources=[tmp_path / "json", tmp_path / "numeric"], sink=tmp_path / "snapshot")
    assert pq.read_table(snapshot.path)["n"].type == DECIMAL


def test_a_decimal_float_over_jdbc(tmp_path):
    h2 = database("h2", tmp_path)
    execute_jdbc(h2, 'CREATE TABLE amounts ("id" INT, "n" DECFLOAT)')
    execute_jdbc(h2, "INSERT INTO amounts VALUES (1, 5)")
    assert stored(h2 | {"table": "amounts"}, tmp_path / "out")["n"].type == DECIMAL
