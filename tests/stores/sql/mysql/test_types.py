"""Every type of MariaDB arrives exact, on a server whose settings are as unhelpful as they can be."""

import json
from datetime import date, datetime

import pyarrow as pa
import pytest

from airflow_provider_megadiff import compare, ingest
from airflow_provider_megadiff.errors import DataError, TransientError
from airflow_provider_megadiff.report.story import list_notes
from tests.support.mariadb import execute_mysql
from tests.support.postgres import execute
from tests.support.reading import WITH_SERVERS, fetched, ids, opened, read_texts, texts_of

pytestmark = WITH_SERVERS

DOCUMENT = None
UUID = "123e4567-e89b-12d3-a456-426614174000"
POINT = "AAAAAAEBAAAAAAAAAAAA8D8AAAAAAAAAQA=="  # SRID 0, and the WKB of POINT(1 2)
TYPES = [
    ("TINYINT(1)", pa.int16(), {"2": "2", "-128": "-128"}),
    ("TINYINT UNSIGNED", pa.int16(), {"255": "255"}),
    ("SMALLINT UNSIGNED", pa.int32(), {"65535": "65535"}),
    ("MEDIUMINT UNSIGNED", pa.int32(), {"16777215": "16777215"}),
    ("INT UNSIGNED", pa.int64(), {"4294967295": "4294967295"}),
    ("INT(8) ZEROFILL", pa.int64(), {"12": "12", "0": "0"}),
    ("BIGINT", pa.int64(), {"9007199254740993": "9007199254740993", str(-(2**63)): str(-(2**63))}),
    ("BIGINT UNSIGNED", pa.decimal128(20, 0), {str(2**64 - 1): str(2**64 - 1)}),
    ("DECIMAL(12,2)", pa.decimal128(12, 2), {"-9999999999.99": "-9999999999.99", "1.50": "1.5"}),
    ("DECIMAL(5,0) ZEROFILL", pa.decimal128(5, 0), {"99999": "99999", "7": "7"}),
    ("DECIMAL(38,38)", pa.decimal128(38, 38), {"0." + "9" * 38: "0." + "9" * 38}),
    ("DECIMAL(65,30)", DOCUMENT, {"1." + "0" * 29 + "1": "1." + "0" * 29 + "1", "2": "2"}),
    ("DECIMAL(65,2) ZEROFILL", DOCUMENT, {"0.5": "0.5", "9" * 63 + ".01": "9" * 63 + ".01"}),
    ("FLOAT", pa.float32(), {"16777216": "16777216", "1.2345678": "1.2345678", "0.1": "0.1"}),
    ("FLOAT(7,2)", pa.float32(), {"1.23": "1.23"}),
    ("DOUBLE", pa.float64(), {"0.30000000000000004": "0.30000000000000004", "5e-324": "5e-324"}),
    ("BIT(1)", pa.bool_(), {"1": "true", "0": "false"}),
    ("BIT(9)", pa.int64(), {"b'100110001'": "305"}),
    ("BIT(64)", pa.decimal128(20, 0), {str(2**64 - 1): str(2**64 - 1)}),
    ("YEAR", pa.int16(), {"2155": "2155", "0": "0"}),
    ("DATE", pa.date32(), {"'1582-10-10'": '"1582-10-10"', "'9999-12-31'": '"9999-12-31"'}),
    ("DATETIME(6)", pa.timestamp("us"), {"'2024-03-10 02:30:00.000001'": '"2024-03-10T02:30:00.000001"'}),
    ("TIMESTAMP(3) NULL", pa.timestamp("us", "UTC"), {"'2024-01-01 05:30:00.5'": '"2024-01-01T00:00:00.5Z"'}),
    ("TIME(6)", pa.time64("us"), {"'23:59:59.999999'": '"23:59:59.999999"', "0": '"00:00:00"'}),
    ("TIME", pa.duration("us"), {"'838:59:59'": '"P0M0DT3020399S"', "'01:00'": '"P0M0DT3600S"'}),
    ("TIME(1)", pa.duration("us"), {"'-00:00:00.5'": '"P0M0DT-0.5S"'}),
    ("TIME(2)", pa.duration("us"), {"'24:00:00'": '"P0M0DT86400S"'}),
    ("CHAR(5)", pa.string(), {"' a'": '" a"', "''": '""', "'é'": '"é"'}),
    ("VARCHAR(9)", pa.string(), {"'a😀 '": '"a😀 "', "'NULL'": '"NULL"'}),
    ("VARCHAR(9) CHARSET latin1", pa.string(), {"'café€'": '"café€"'}),
    ("TEXT COLLATE utf8mb4_bin", pa.string(), {"'[1]'": '"[1]"'}),
    ("BINARY(3)", pa.binary(), {"X'FF'": '"/wAA"'}),
    ("BLOB", pa.binary(), {"X'FB00FE'": '"+wD+"', "''": '""'}),
    ("ENUM('b','1')", pa.string(), {"'1'": '"1"', "'other'": '""'}),
    ("SET('b','a')", pa.string(), {"'a,b'": '"b,a"', "''": '""'}),
    ("JSON", DOCUMENT, {"""'{"b": 1.10, "a": 9007199254740993.5}'""": '{"a":9007199254740993.5,"b":1.1}'}),
    ("UUID", pa.uuid(), {f"'{UUID}'": f'"{UUID}"'}),
    ("INET6", pa.string(), {"'::1'": '"::1"'}),
    ("POINT", pa.binary(), {"POINT(1, 2)": f'"{POINT}"'}),
]


def create(mysql, name, declared, values):
    rows = ", ".join(f"({number}, {value})" for number, value in enumerate(values))
    execute_mysql(mysql, f"CREATE TABLE {name} (id INT PRIMARY KEY, v {declared})", f"INSERT {name} VALUES {rows}")
    return mysql | {"table": name}


@pytest.mark.parametrize(("declared", "arrow_type", "values"), TYPES, ids=[case[0] for case in TYPES])
def test_a_type_arrives_exact_and_is_found_again(mysql, name, declared, arrow_type, values):
    table = create(mysql, name, declared, [*values, "NULL"])
    unmerged = mysql | {"query": f"SELECT * FROM {name} ORDER BY id LIMIT 9"}
    for source in (table, unmerged):
        with opened(source) as reading:
            column = reading.schema["v"]
            assert (DOCUMENT if column.kind == "document" else column.type) == arrow_type
            assert [row.get("v") for row in texts_of(reading)] == [*values.values(), None]
            for number, text in enumerate([*values.values(), None]):
                assert number in ids(fetched(reading, v=[text]))


def test_cells_of_every_length_arrive_whole(mysql):
    # The lengths of cells take 1, 3, 4 or 9 bytes, and a row of 2^24 - 1 bytes or more takes several packets.
    lengths = [0, 250, 251, 2**16 - 1, 2**16, 2**24 - 7, 2**24, 3]
    query = " UNION ALL ".join(f"SELECT REPEAT('x', {length}) v, 7 n" for length in lengths)
    with opened(mysql | {"query": query}) as reading:
        rows = pa.Table.from_batches(reading.splits[0].read()).to_pylist()
    assert [(row["v"].count("x"), row["n"]) for row in rows] == [(length, 7) for length in lengths]


def test_an_invisible_column_is_read(mysql, name):
    execute_mysql(mysql, f"CREATE TABLE {name} (id INT, v INT INVISIBLE)", f"INSERT {name} (id, v) VALUES (1, 2)")
    assert read_texts(mysql | {"table": name}) == [{"id": "1", "v": "2"}]


def test_a_value_that_the_server_cut_short_is_an_error(mysql):
    with pytest.raises(DataError, match="group_concat_max_len"):
        read_texts(mysql | {"query": "SELECT GROUP_CONCAT(REPEAT('x', 999)) v FROM seq_1_to_2000"})


def test_other_warnings_do_not_hide_that_a_value_was_cut_short(mysql):
    rows = "FROM seq_1_to_2000 WHERE CONCAT(seq, 'x') + 0 > 0"
    with pytest.raises(DataError, match="group_concat_max_len"):
        read_texts(mysql | {"query": f"SELECT GROUP_CONCAT(REPEAT('x', 999)) v {rows}"})


@pytest.mark.parametrize(
    ("declared", "values"),
    [
        ("DATE", {"0000-00-00": "0000-00-00", "2024-00-10": "2024-00-10", "2024-01-02": "2024-01-02"}),
        ("DATE", {"2024-02-30": "2024-02-30"}),
        ("DATETIME(6)", {"0000-00-00": "0000-00-00T00:00:00", "2024-01-02 00:00:10.50": "2024-01-02T00:00:10.5"}),
        ("TIMESTAMP NULL", {"0000-00-00": "0000-00-00T00:00:00Z", "2024-01-02 05:30": "2024-01-02T00:00:00Z"}),
    ],
)
def test_a_zero_date_is_a_value(mysql, name, declared, values):
    source = create(mysql, name, declared, [*(f"'{value}'" for value in values), "NULL"])
    assert [json.loads(row.get("v", "null")) for row in read_texts(source)] == [*values.values(), None]
    assert ids(read_texts(source | {"partition_column": "v"})) == list(range(len(values) + 1))


def test_a_zero_date_equals_only_a_zero_date(mysql, name, tmp_path):
    source = create(mysql, name, "DATETIME", ["0", "'2024-01-02 03:04:05'", "NULL"])
    migrated = pa.table({"id": [0, 1, 2], "v": [None, datetime(2024, 1, 2, 3, 4, 5), None]})
    summary = compare(source, migrated, keys=["id"]).summary
    assert (summary.equal, summary.changed) == (2, 1)
    assert compare(source, mysql | {"query": f"SELECT * FROM {name}"}, keys=["id"]).summary.equal == 3
    ingest(source=source, sink={"type": "parquet", "path": str(tmp_path / "copy")})
    assert compare(source, tmp_path / "copy", keys=["id"]).summary.equal == 3


def test_zero_dates_are_null_on_request_and_the_summary_says_so(mysql, name):
    source = create(mysql, name, "DATE", ["0", "0", "'2024-01-02'", "'2024-03-02'"]) | {"zero_dates_as_null": True}
    migrated = pa.table({"id": [0, 1, 2, 3], "v": [None, None, date(2024, 1, 2), date(2024, 3, 2)]})
    summary = compare(source | {"partition_column": "v"}, migrated, keys=["id"]).summary
    assert summary.verdict == "match"
    assert summary.to_dict()["dialects"] == {
        "left": {"name": "mysql", "verified": True, "zero_dates_as_null": {"v": 2}}
    }
    assert "Zero dates were read as null on the left: 2 in v." in list(list_notes(summary))
    with opened(source | {"partition_column": "v", "partitions": 2}) as reading:
        assert (reading.schema["v"].type, len(reading.splits)) == (pa.date32(), 2)
        assert ids(fetched(reading, v=[None, '"2024-03-02"'])) == [0, 1, 3]


def test_a_partly_zero_date_is_never_null(mysql, name):
    source = create(mysql, name, "DATE", ["0", "'2024-00-10'"]) | {"zero_dates_as_null": True}
    assert read_texts(source) == [{"id": "0"}, {"id": "1", "v": '"2024-00-10"'}]


@pytest.mark.parametrize(("declared", "value"), [("DATE", "0"), ("DATETIME", "'2024-02-30'"), ("TIME", "'-01:00'")])
def test_a_value_that_appears_after_planning_is_not_changed(mysql, name, declared, value):
    with opened(create(mysql, name, declared, ["NULL"]) | {"zero_dates_as_null": True}) as reading:
        execute_mysql(mysql, f"UPDATE {name} SET v = {value}")
        with pytest.raises(TransientError, match="column 'v': it changed"):
            texts_of(reading)


def test_a_migration_to_postgresql_matches(mysql, postgres, name):
    columns = {
        ("id INT PRIMARY KEY", "id int"): ("1", "1"),
        ("u BIGINT UNSIGNED", "u numeric(20)"): (str(2**64 - 1), str(2**64 - 1)),
        ("f FLOAT", "f real"): ("1.2345678", "1.2345678"),
        ("b BOOLEAN", "b boolean"): ("1", "true"),
        ("j JSON", "j jsonb"): ("""'{"b": [1.0], "a": null}'""", """'{"a": null, "b": [1]}'"""),
        ("z TIMESTAMP", "z timestamptz"): ("'2024-01-01 05:30'", "'2024-01-01 00:00Z'"),
        ("t TIME", "t time"): ("'01:02:03'", "'01:02:03'"),
        ("d TIME", "d interval"): ("'-100:00:01'", "'-100:00:01'"),
        ("c CHAR(4)", "c char(4)"): ("'a'", "'a'"),
    }
    for side, run in enumerate((lambda sql: execute_mysql(mysql, sql), lambda sql: execute(postgres, sql))):
        run(f"CREATE TABLE {name} ({', '.join(declared[side] for declared in columns)})")
        run(f"INSERT INTO {name} VALUES ({', '.join(values[side] for values in columns.values())})")
    left, right = mysql | {"table": name}, {"type": "sql", "url": postgres, "table": name}
    summary = compare(left, right, keys=["id"], rules=[{"path": "b", "as": "boolean"}]).summary
    assert (summary.verdict, summary.column_changes) == ("match", {})
