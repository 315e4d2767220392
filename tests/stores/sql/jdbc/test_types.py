import sqlite3
from contextlib import closing

import pyarrow as pa
import pytest

from airflow_provider_megadiff import compare
from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.stores.sql.jdbc import rows
from airflow_provider_megadiff.stores.sql.jdbc.jvm import java
from airflow_provider_megadiff.values.schema import ColumnKind
from tests.support.jdbc import JARS, database, execute_jdbc, through_driver
from tests.support.postgres import execute
from tests.support.reading import WITH_SERVERS, fetched, ids, opened, read_texts, texts_of

pytestmark = WITH_SERVERS

DOCUMENT = None
WIDE = "1234567890123456789012.123456789"
# The declared type, the Arrow type, and each value as an SQL literal and as canonical text.
STANDARD = [
    ("SMALLINT", pa.int16(), {"-32768": "-32768"}),
    ("BIGINT", pa.int64(), {"9007199254740993": "9007199254740993"}),
    ("DECIMAL(31,9)", pa.decimal128(31, 9), {WIDE: WIDE, "0.000000001": "0.000000001", "0": "0"}),
    ("DECIMAL(31,0)", pa.decimal128(31, 0), {"9" * 31: "9" * 31}),
    ("REAL", pa.float32(), {"0.1": "0.1"}),
    ("DOUBLE PRECISION", pa.float64(), {"0.30000000000000004": "0.30000000000000004", "1e-5": "0.00001"}),
    ("BOOLEAN", pa.bool_(), {"true": "true", "false": "false"}),
    ("CHAR(5)", pa.string(), {"'AB'": '"AB"'}),
    ("VARCHAR(9)", pa.string(), {"'A '": '"A "', "''": '""', "'null'": '"null"', "'é😀\x1e'": '"é😀\\u001E"'}),
    ("CLOB", pa.string(), {"'long'": '"long"'}),
    ("BLOB", pa.binary(), {"CAST(X'00ff' AS BLOB)": '"AP8="'}),
    (
        "DATE",
        pa.date32(),
        {"'2024-02-29'": '"2024-02-29"', "'0001-01-01'": '"0001-01-01"', "'1500-03-01'": '"1500-03-01"'},
    ),
    ("TIME", pa.time64("us"), {"'01:02:00'": '"01:02:00"'}),
]
GAP = {"'2024-03-10 02:30:00.012345'": '"2024-03-10T02:30:00.012345"'}
NANOS = {"'2024-01-01 00:00:00.123456789'": '"2024-01-01T00:00:00.123456789"'}
FAR = {"'9999-12-31 00:00:00'": '"9999-12-31T00:00:00"'}
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
OWN = {
    "derby": [("TIMESTAMP", pa.timestamp("ns"), GAP | NANOS), ("TIMESTAMP", DOCUMENT, NANOS | FAR)],
    "h2": [
        ("TIMESTAMP", pa.timestamp("us"), GAP | FAR),
        ("TIMESTAMP(9)", pa.timestamp("ns"), NANOS),
        ("TIMESTAMP WITH TIME ZONE", pa.timestamp("us", "UTC"), {"'2024-01-01 12:00:00+02'": '"2024-01-01T10:00:00Z"'}),
        ("TIME(9)", pa.time64("ns"), {"'01:02:03.000000004'": '"01:02:03.000000004"'}),
        ("DOUBLE", pa.float64(), {"'NaN'": "NaN", "'-Infinity'": "-Infinity"}),
        ("NUMERIC(60,1)", DOCUMENT, {"1" * 59 + ".5": "1" * 59 + ".5"}),
        ("DECFLOAT(10)", DOCUMENT, {"1.25": "1.25", "1e200": "1e200", "'NaN'": "NaN"}),
        ("UUID", pa.uuid(), {f"'{UUID.upper()}'": f'"{UUID}"'}),
        ("JSON", DOCUMENT, {"""JSON '{"b":1.0,"a":null}'""": '{"a":null,"b":1}', "JSON 'null'": None}),
        ("ENUM('ok')", pa.string(), {"'ok'": '"ok"'}),
        ("INT ARRAY ARRAY", DOCUMENT, {"ARRAY[ARRAY[1,NULL],ARRAY[]]": "[[1,null],[]]"}),
        ("VARCHAR ARRAY", DOCUMENT, {"""ARRAY['a"','1']""": '["a\\"","1"]'}),
        ("VARBINARY ARRAY", DOCUMENT, {"ARRAY[X'00ff']": '["AP8="]'}),
        ("DECIMAL(5,2) ARRAY", DOCUMENT, {"ARRAY[1.5]": "[1.5]"}),
        ("TIME(6) ARRAY", DOCUMENT, {"ARRAY['01:02:03.000004',NULL]": '["01:02:03.000004",null]'}),
        ("DATE ARRAY", DOCUMENT, {"ARRAY['1500-03-01']": '["1500-03-01"]'}),
        ("CHAR(3) ARRAY", DOCUMENT, {"ARRAY['a']": '["a"]'}),
        ("CLOB ARRAY", DOCUMENT, {"ARRAY['a']": '["a"]'}),
        ("JSON ARRAY", DOCUMENT, {"""ARRAY[JSON '{"a":1.0}']""": '[{"a":1}]'}),
        ("TIMESTAMP ARRAY", DOCUMENT, {f"ARRAY[{next(iter(GAP))}]": f"[{next(iter(GAP.values()))}]"}),
    ],
}
CASES = [pytest.param(system, *case, id=f"{system} {case[0]}") for system in OWN for case in STANDARD + OWN[system]]


@pytest.fixture
def far_from_utc():
    """As in a JVM that other code started first."""
    zones = java("java.util.TimeZone")
    before = zones.getDefault()
    zones.setDefault(zones.getTimeZone("America/New_York"))
    yield
    zones.setDefault(before)


@pytest.mark.parametrize(("system", "declared", "arrow_type", "values"), CASES)
def test_a_type_arrives_exact(name, system, declared, arrow_type, values):
    source = database(system)
    inserts = [f"INSERT INTO {name} VALUES ({value})" for value in ("NULL", *values, "NULL")]
    execute_jdbc(source, f"CREATE TABLE {name} (v {declared})", *inserts)
    with opened(source | {"table": name}) as reading:
        [column] = reading.schema.columns
        assert (DOCUMENT if column.kind is ColumnKind.DOCUMENT else column.type) == arrow_type
        assert [row.get("V") for row in texts_of(reading)] == [None, *values.values(), None]


@pytest.mark.parametrize("system", OWN)
def test_the_zone_of_the_jvm_moves_no_time(request, name, system):
    source = database(system)
    execute_jdbc(source, f"CREATE TABLE {name} (t TIMESTAMP)", f"INSERT INTO {name} VALUES ({next(iter(GAP))})")
    request.getfixturevalue("far_from_utc")
    window = {"field": "t", "start": "2024-03-10T02:30:00", "end": "2024-03-10T02:30:01"}
    assert [row["T"] for row in read_texts(source | {"table": name, "window": window})] == list(GAP.values())


def test_the_postgresql_driver(postgres):
    query = """SELECT true b, '2024-01-01 12:00+02'::timestamptz t, '-infinity'::date d, 1.10 n, 'NaN'::numeric nan,
        '{"b": 1.0}'::jsonb j, '{{1},{2}}'::int[] a, B'01' bits, 1234.5::money m,
        '{"2024-01-01 12:00+02"}'::timestamptz[] ts"""
    assert read_texts(through_driver(postgres) | {"query": query}) == [
        {"b": "true", "t": '"2024-01-01T10:00:00Z"', "d": '"-infinity"', "n": "1.1", "nan": "NaN"}
        | {"j": '{"b":1}', "a": "[[1],[2]]", "bits": '"01"', "m": "1234.5", "ts": '["2024-01-01T10:00:00Z"]'}
    ]


@pytest.mark.parametrize(
    "array",
    [
        "'{01:02:03.000004,NULL}'::time[]",
        "'{01:02:03.5+02}'::timetz[]",
        "'{1582-10-10,infinity,0044-03-15 BC}'::date[]",
        "'{{-infinity},{1582-10-10 01:00}}'::timestamp[]",
        "'{NaN,1.10}'::numeric[]",
        "'{92233720368547758.07}'::money[]",
        "'{t,f}'::bool[]",
        "'{}'::text[]",
        """ARRAY['{"a": 1.0}'::jsonb]""",
    ],
)
def test_the_postgresql_driver_gives_arrays_as_the_native_reader_does(postgres, array):
    query = {"query": f"SELECT {array} v"}
    assert read_texts(through_driver(postgres) | query) == read_texts({"type": "postgres", "url": postgres} | query)


def test_the_postgresql_driver_looks_an_enum_up(postgres, name):
    execute(postgres, f"CREATE TYPE {name} AS ENUM ('ok')")
    with opened(through_driver(postgres) | {"query": f"SELECT 'ok'::{name} k"}) as reading:
        assert fetched(reading, k=['"ok"', '"other"']) == [{"k": '"ok"'}]


def test_an_expression_of_sqlite_keeps_its_type_and_its_rows():
    source = {"type": "jdbc", "url": "jdbc:sqlite::memory:", "jars": JARS["sqlite"]}
    source["query"] = "SELECT 1 id, 1704067300 at, '007' v UNION ALL SELECT 2, 1704067301, 0.5"
    window = {"field": "at", "start": "2024-01-01", "end": "2024-01-02", "unit": "s"}
    assert [row["v"] for row in read_texts(source | {"window": window})] == ['"007"', "0.5"]
    summary = compare(pa.table({"id": [1]}), source, keys=["id"], fields=["id"], recheck={"delay": 0}).summary
    assert (summary.right_only, summary.recheck.settled) == (1, 0)


def test_a_misspelled_path_makes_no_sqlite_file(tmp_path):
    with pytest.raises(JobError, match="Unable to open the database file"):
        read_texts({"type": "jdbc", "url": f"jdbc:sqlite:{tmp_path}/db", "jars": JARS["sqlite"], "table": "t"})
    assert not list(tmp_path.iterdir())


def test_the_declared_types_of_sqlite_bend_no_value_and_lose_no_row(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as connection:
        connection.executescript(
            "CREATE TABLE t (i INT, r REAL, at TIMESTAMP, ok BOOLEAN);"
            "CREATE TABLE loose (i INT); INSERT INTO loose VALUES (1.5);"
            "INSERT INTO t VALUES (9007199254740993, 0.30000000000000004, '2024-03-10 02:30:00.012345', 1)"
        )
    source = {"type": "jdbc", "url": f"jdbc:sqlite:{tmp_path}/db", "jars": JARS["sqlite"]}
    window = {"field": "at", "start": "2024-03-10", "end": "2024-03-11"}
    assert read_texts(source | {"table": "t", "window": window}) == [
        {"i": "9007199254740993", "r": "0.30000000000000004", "at": '"2024-03-10 02:30:00.012345"', "ok": "true"}
    ]
    with pytest.raises(DataError, match="column 'i': a value does not fit int64"):
        read_texts(source | {"table": "loose"})


def test_rows_are_streamed_in_batches(monkeypatch):
    monkeypatch.setattr(rows, "BATCH_BYTES", 1000)
    source = database("h2") | {"query": 'SELECT X "id" FROM SYSTEM_RANGE(1, 500)'}
    with opened(source) as reading:
        assert max(map(len, reading.splits[0].read())) < 100
        assert ids(texts_of(reading)) == list(range(1, 501))


def test_a_wide_table():
    query = "SELECT " + ", ".join(f"{n} c{n}" for n in range(1000))
    assert read_texts(database("h2") | {"query": query}) == [{f"C{n}": str(n) for n in range(1000)}]


def test_a_lone_surrogate_is_not_replaced():
    with pytest.raises(DataError, match="not valid Unicode"):
        read_texts(database("h2") | {"query": "SELECT CAST(CHAR(55296) AS VARCHAR) v"})
