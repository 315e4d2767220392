"""A PostgreSQL table matches its own CSV export, and a cast reads that export."""

import psycopg
import pytest

from airflow_provider_megadiff import compare
from tests.support.ingest import Jobs, cast
from tests.support.postgres import execute

# For each SQL type: the type to cast its cells to, if a cast gives the table's value, and some values.
TYPES = {
    "bool": ("boolean", ["t", "f"]),
    "int2": ("int16", ["-32768"]),
    "int8": ("int64", ["9223372036854775807"]),
    "float4": ("float", ["0.1", "12345678", "3.4e38", "1e-45", "NaN", "-0"]),
    "float8": ("double", ["1.125", "0.30000000000000004", "1e23", "9007199254740994", "5e-324", "-Infinity"]),
    "numeric(10,3)": ("decimal(10,3)", ["1", "1.25", "-1234.5"]),
    "numeric": ("double", ["1.000", "NaN", "1e20"]),
    "money": (None, ["-1234.5", "1000", "0"]),
    "text": ("string", ["", " a ", 'a,"b"\nc', "\\x00", "{1}", "NULL"]),
    "char(5)": (None, ["ab", " a", ""]),
    "bytea": ("bytes", ["\\x00ff", ""]),
    "uuid": ("uuid", ["abcdef01-0000-4000-8000-000000000000"]),
    "date": ("date", ["2024-02-01", "0044-03-15 BC", "12345-01-01", "infinity"]),
    "time": ("time", ["01:02:03.5", "24:00:00"]),
    "timestamp": ("local_timestamp", ["2024-05-01 10:00:00.123456", "0001-01-01 00:00:00 BC", "-infinity"]),
    "timestamptz": ("timestamp", ["2024-11-03 06:30:00Z", "1800-01-01 00:00:00Z", "0044-03-15 10:00:00Z BC"]),
    "interval": (
        "interval",
        ["1 day 2 hours", "-1 year -2 mons 3 days -00:00:00.5", "0", "-1 day +100 hours"],
    ),
    "jsonb": ("json", ['{"a": [1.0, "x"]}', '"12"', "12", "true", "null", "[]", "{}"]),
    "json": ("json", ['"only"', '"strings"']),
    "int4[]": ("array<int>", ["{1,2}", "{}", "{NULL}", "[0:1]={3,4}"]),
    "text[]": ("array<string>", ['{"a b","","NULL",NULL,"q\\"\\\\",1.0,é,"{x}"}', "{}"]),
    "bool[]": ("array<boolean>", ["{t,f}"]),
    "bytea[]": ("array<bytes>", ['{"\\\\x00ff"}']),
    "timestamptz[]": ("array<timestamp>", ['{"2024-05-01 10:00Z"}']),
    "interval[]": ("array<interval>", ['{"1 day"}']),
    "char(3)[]": (None, ["{a}"]),
    "numeric[]": ("array<double>", ["{1.50,NaN}", "{}"]),
    "jsonb[]": (None, ['{"{\\"a\\": 1}","\\"s\\"",1}', "{}"]),
    "date[][]": ("array<array<date>>", ["{{2024-05-01},{NULL}}", "{}"]),
    "varchar[][]": ("array<array<string>>", ["{{1,2},{3.0,t}}"]),
    "inet": ("string", ["10.0.0.1"]),
    "timetz": ("string", ["10:00+02"]),
    "int4range": ("string", ["[1,5)"]),
    "bit(3)": ("string", ["101"]),
}
COLUMNS = {f"c{index}": sql for index, sql in enumerate(TYPES)}


@pytest.fixture(params=["postgres", "iso_8601"])
def exported(request, postgres, name, tmp_path):
    """The table and its export, with intervals in each style."""
    execute(postgres, f"CREATE TABLE {name} (id int, {', '.join(map(' '.join, COLUMNS.items()))})")
    path = tmp_path / "export.csv"
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute(f"SET datestyle = ISO; SET intervalstyle = {request.param}")
        with connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
            for row in range(8):
                copy.write_row([row, *(values[row] if row < len(values) else None for _, values in TYPES.values())])
        with connection.cursor().copy(f"COPY {name} TO STDOUT CSV HEADER") as copy:
            path.write_bytes(b"".join(copy))
    return {"type": "postgres", "url": postgres, "table": name}, str(path)


def changes(left, right, **settings):
    found = compare(left, right, keys="id", **settings)
    assert found.summary.equal + found.summary.changed == 8
    return found.changes.select("path", "left", "right").to_arrow().to_pylist()


def test_a_table_and_its_dataset_match_its_export(exported, tmp_path):
    table, export = exported
    assert changes(table, export) == changes(export, table) == []
    assert changes(Jobs(tmp_path).run(table).dataset, export) == []


def test_a_cast_reads_the_export(exported, tmp_path):
    table, export = exported
    types = {column: TYPES[sql][0] for column, sql in COLUMNS.items() if TYPES[sql][0]}
    dataset = Jobs(tmp_path).run(export, cast({"id": "int", **types})).dataset
    assert changes(table, dataset, fields=list(types)) == []
    assert changes(export, dataset) == []


def test_every_type_shows_a_change(exported, postgres, name):
    table, export = exported
    execute(postgres, f"UPDATE {name} SET id = 1 - id WHERE id < 2")
    changed = {change["path"].partition("[")[0].partition(".")[0] for change in changes(table, export)}
    assert changed == set(COLUMNS)
