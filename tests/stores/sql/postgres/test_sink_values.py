"""Every value reaches a PostgreSQL table exactly, or its row is rejected."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest

from airflow_provider_megadiff import DataError, JobError, compare
from tests.support.ingest import rows_of
from tests.support.loading import TAG
from tests.support.mariadb import execute_mysql

HARD_TEXT = ["", "\\N", "a\tb\r\nc\\", "\\.", 'it\'s "x"; --', "NULL", "{a,b}", " é😀 ", None]
NEW_COLUMNS = {
    "boolean": pa.array([True, False]),
    "smallint": pa.array([-128, 127], pa.int8()),
    "bigint": pa.array([-(2**63), 2**63 - 1]),
    "numeric(20,0)": pa.array([2**64 - 1], pa.uint64()),
    "real": pa.array([0.1, 16777216, 1e-45], pa.float32()),
    "double precision": pa.array([0.1 + 0.2, 5e-324, 1e308, -0.0, float("nan"), float("-inf")]),
    "numeric(38,10)": pa.array([Decimal("9" * 28 + "." + "9" * 10), Decimal("-1e-10")], pa.decimal128(38, 10)),
    "numeric(50,2)": pa.array([Decimal("1" * 48 + ".25")], pa.decimal256(50, 2)),
    "text": pa.array(HARD_TEXT),
    "bytea": pa.array([b"", b"\\x00", bytes(range(256))]),
    "uuid": pa.array([UUID(int=7).bytes], pa.uuid()),
    "date": pa.array([0, -719_163, -2_440_588, 3_000_000, 2**31 - 1, 1 - 2**31], pa.date32()),
    "time without time zone": pa.array([1, 86_399_999_999], pa.time64("us")),
    "timestamp without time zone": pa.array([1000, -1000], pa.timestamp("ns")),
    "timestamp with time zone": pa.array([1, -(10**17), 10**18, 2**63 - 1], pa.timestamp("us", "Asia/Tokyo")),
    "interval": pa.array([5, -90_000_000_001], pa.duration("us")),
    "interval[]": pa.array([[(-1, 2, -3000), None]], pa.list_(pa.month_day_nano_interval())),
    "text[]": pa.array([HARD_TEXT, []]),
    "bytea[]": pa.array([[b'"\\', None]]),
    "numeric(5,2)[]": pa.array([[Decimal("1.50")]], pa.list_(pa.decimal128(5, 2))),
    "jsonb": pa.array([{"a": [[1], []], "b": "\\u0000 NaN\t"}]),
}


def test_a_new_table_has_exact_types_and_the_tagged_key(warehouse):
    columns = {name: pa.concat_arrays([own, pa.nulls(10 - len(own), own.type)]) for name, own in NEW_COLUMNS.items()}
    table = pa.table({"id": range(10)} | columns)
    result = warehouse.load(table, TAG)
    assert (result.rows_written, result.verified, result.path) == (10, True, "PostgreSQL table t")
    assert warehouse.types() == {"id": "bigint"} | {name: name for name in NEW_COLUMNS}
    assert warehouse.run("SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 't'::regclass") == [
        ("PRIMARY KEY (id)",)
    ]
    assert [text for (text,) in warehouse.run("SELECT text FROM t WHERE id < 9 ORDER BY id")] == HARD_TEXT
    assert warehouse.run('SELECT "interval", "numeric(20,0)", "text[]" FROM t WHERE id = 0') == [
        (timedelta(microseconds=5), 2**64 - 1, HARD_TEXT)
    ]
    warehouse.assert_match(table, keys="id")


def test_documents_get_the_types_that_hold_them(warehouse, tmp_path):
    (file := tmp_path / "in.jsonl").write_text(
        '{"id": 1, "price": 0.1, "tags": ["a"], "mixed": 1, "home": {"city": "Oslo"}, "nothing": null}\n'
        '{"id": 2, "price": 12345678901234567890.123, "tags": [null], "mixed": "1", "name": "x"}\n'
    )
    warehouse.load(file, TAG)
    nested = dict.fromkeys(["mixed", "home", "nothing"], "jsonb")
    assert warehouse.types() == {"id": "bigint", "price": "numeric", "tags": "text[]", "name": "text"} | nested
    warehouse.assert_match(file, keys="id")


@pytest.mark.parametrize(
    ("sql_type", "given", "held", "misfits"),
    [
        ("float8", pa.array([5, 2**53 + 1]), 5.0, 1),
        ("bigint", pa.array([2.0, 1.5, float("nan")]), 2, 2),
        ("int", pa.array(["1234", "2147483648", "12x"]), 1234, 2),
        ("bigint", pa.array([1, 2**64 - 1], pa.uint64()), 1, 1),
        ("real", pa.array([0.5, 0.1]), 0.5, 1),
        ("boolean", pa.array([1, 2], pa.int8()), True, 1),
        ("numeric(4,2)", pa.array([Decimal("1.230"), Decimal("1.239"), Decimal(100)]), Decimal("1.23"), 2),
        ("numeric(4,2)", pa.array([1.25, 0.125, float("inf")]), Decimal("1.25"), 2),
        ("numeric(40,1)", pa.array(["0.5", "0.25", "1e39"]), Decimal("0.5"), 2),
        ("numeric(3,-2)", pa.array([1200, 1250, 120000]), 1200, 2),
        ("numeric", pa.array(["1e3", "1e200000", "n/a"]), 1000, 2),
        ("timestamp", pa.array([1000, 1], pa.timestamp("ns")), datetime(1970, 1, 1, microsecond=1), 1),
        ("timestamp", pa.array(["2024-05-01T12:00:00+02:00", "noon"]), datetime(2024, 5, 1, 10), 1),
        ("timestamptz(0)", pa.array([0, 500_000, -(10**18)], pa.timestamp("us")), datetime(1970, 1, 1, tzinfo=UTC), 2),
        ("date", pa.array([datetime(2024, 5, 1), datetime(2024, 5, 1, 12)]), date(2024, 5, 1), 1),
        ("time(3)", pa.array([1000, 1, -1000, 10**11], pa.duration("us")), time(microsecond=1000), 3),
        ("interval", pa.array([1000, 1], pa.duration("ns")), timedelta(microseconds=1), 1),
        ("interval minute", pa.array([60, 61], pa.duration("s")), timedelta(minutes=1), 1),
        ("varchar(2)", pa.array(["é😀", "ab ", "abc"]), "é😀", 2),
        ("char(2)", pa.array(["a  ", "abc"]), "a ", 1),
        ("text", pa.array(["a", "a\0b"]), "a", 1),
        ("text NOT NULL DEFAULT 'x'", pa.array(["a", None]), "a", 1),
        ("jsonb", pa.array(['{"a": 1}', '"\\u0000"', "[NaN]", '"\\ud800"', "{"]), {"a": 1}, 4),
        ("uuid", pa.array([str(UUID(int=1)), "1"]), UUID(int=1), 1),
        ("uuid", pa.array([UUID(int=1).bytes, b"1"]), UUID(int=1), 1),
        ("smallint[]", pa.array([[1, None], [1, 2**15]]), [1, None], 1),
        ("varchar(1)[]", pa.array(["{a}", "{ab}", "a", "{{a}}", '["\\u0000"]']), ["a"], 4),
        ("mood", pa.array(["glad", "GLAD"]), "glad", 1),
        ("price", pa.array(["1.5", "1.55", "-1", None]), Decimal("1.5"), 3),
        ("macaddr", pa.array(["08:00:2b:01:02:03", "08002b010203", "x"]), "08:00:2b:01:02:03", 2),
        ("bit(2)", pa.array(["10", "101"]), "10", 1),
    ],
)
def test_a_value_that_its_column_cannot_hold_rejects_its_row(warehouse, jobs, sql_type, given, held, misfits):
    warehouse.run(
        f"""CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN price AS numeric(3,1) NOT NULL CHECK (VALUE > 0);
        CREATE TABLE t (v {sql_type})"""
    )
    result = warehouse.load({"v": given}, job={"quarantine": jobs.quarantine})
    assert warehouse.rows() == [(held,)]
    rejected = [(row["_place"].rpartition(" ")[2], row["_step"], row["_field"]) for row in rows_of(result.quarantine)]
    assert rejected == [(str(row), "the sink", "v") for row in range(2, 2 + misfits)]


def test_without_a_quarantine_the_first_misfit_fails_the_load(warehouse, tmp_path):
    warehouse.run("CREATE TABLE t (id int, price numeric(4,2)); INSERT INTO t VALUES (0, 0)")
    (file := tmp_path / "in.csv").write_text("ID,Price\n1,1.23\n2,1.239\n")
    with pytest.raises(DataError, match=r"in.csv, line 3: the sink, field 'Price': .*numeric\(4,2\), cannot hold"):
        warehouse.load(file, mode="replace")
    assert warehouse.rows() == [(0, 0)]


def test_a_point_that_may_separate_thousands_is_not_guessed(warehouse, tmp_path):
    warehouse.run("CREATE TABLE t (id int, price numeric)")
    (file := tmp_path / "in.csv").write_text("id;price\n1;1.250\n2;12,5\n")
    with pytest.raises(DataError, match="may be a thousands separator"):
        warehouse.load(file)
    warehouse.load({"type": "csv", "path": file, "decimal_mark": ","})
    assert warehouse.rows() == [(1, 1250), (2, Decimal("12.5"))]


def test_a_table_is_copied_with_every_kind_of_type(warehouse):
    warehouse.run(
        """CREATE TYPE pair AS (a int, b text); CREATE TYPE mood AS ENUM ('glad');
        CREATE TABLE old (id int PRIMARY KEY, n numeric(5,2), ns numeric[], j json, js jsonb[], ip inet, p pair,
            span tstzrange, cash money, moods mood[], t time, zoned timetz, c char(3), x xml, words tsvector);
        INSERT INTO old VALUES (1, 'NaN', '{1.50,NULL,NaN}', '"a"', '{"[1]","{}"}', '10.0.0.1/8', '(1,"a b")',
            '[2024-01-01,)', 1.5, '{glad}', '24:00', '01:00+02', 'a', '<a/>', 'a b');
        INSERT INTO old (id) VALUES (2); CREATE TABLE t (LIKE old)"""
    )
    warehouse.load(warehouse.sink("old"))
    warehouse.load(warehouse.sink("old"), table="new")
    for table in ("t", "new"):
        warehouse.assert_match(warehouse.sink("old"), table, keys="id")
    assert warehouse.run("SELECT count(*) FROM pg_constraint WHERE conrelid = 'new'::regclass AND contype = 'p'") == [
        (1,)
    ]


def test_a_mysql_table_is_migrated(warehouse, mysql, name):
    execute_mysql(
        mysql,
        f"""CREATE TABLE {name} (id INT UNSIGNED PRIMARY KEY, active TINYINT(1), size ENUM('s', 'l'), extra JSON,
            photo BLOB, price DECIMAL(6,2), seen DATETIME(3), opens TIME, made YEAR, flag BIT(1))""",
        f"""INSERT INTO {name} VALUES (4294967295, 1, 'l', '{{"a": [1.10]}}', x'00ff', 1.5, '2024-05-01 01:02:03.004',
            '09:30', 2024, 1), (1, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)""",
    )
    warehouse.run(
        """CREATE TYPE size AS ENUM ('s', 'l'); CREATE TABLE t (id bigint PRIMARY KEY, active boolean, size size,
            extra jsonb, photo bytea, price numeric(6,2), seen timestamp(3), opens time, made smallint, flag boolean)"""
    )
    source = mysql | {"table": name}
    warehouse.load(source, mode="merge")
    seen = datetime(2024, 5, 1, 1, 2, 3, 4000)
    assert warehouse.rows() == [
        (1, False, *[None] * 8),
        (2**32 - 1, True, "l", {"a": [1.1]}, b"\0\xff", Decimal("1.5"), seen, time(9, 30), 2024, True),
    ]
    warehouse.load(source | {"rename": {"id": "key"}}, table="new")
    assert warehouse.run("SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 'new'::regclass") == [
        ("PRIMARY KEY (key)",)
    ]
    warehouse.assert_match(source | {"rename": {"id": "key"}}, "new", keys="key")


def test_names_stay_names(warehouse):
    table, column = 'a "b"; DROP TABLE t; -- 100% $1 {x} \'', "c\"; -- %s $2 {y} \\'"
    quoted = '"' + table.replace('"', '""') + '"'
    source = {
        "type": "arrow",
        "data": pa.table({"id": [1], column: ["'; --"], "new": [1], "old": [2]}),
        "protect": "old",
    }
    for mode in ("replace", "merge", "replace"):
        warehouse.load(source, TAG, table=quoted, mode=mode)
    assert warehouse.rows(quoted) == [(1, "'; --", 1, 2)]
    with pytest.raises(JobError, match="cannot keep the name"):
        warehouse.load({"é" * 32: [1]})


def test_a_later_comparison_can_be_given_the_keyring(warehouse, jobs):
    people = pa.table(
        {"id": [1], "born": [date(1990, 1, 2)], "home": [{"zip": 1234, "city": "Oslo"}], "pay": [987654321]}
    )
    keyring = jobs.keyring
    encrypt = {"type": "encrypt", "fields": ["born", "home.zip"], "keyring": keyring}
    warehouse.load({"type": "arrow", "data": people, "protect": "pay"}, TAG, encrypt | {"clear": "pay"})
    assert "1990" not in str(warehouse.rows())
    warehouse.assert_match(people, keys="id", keyring=keyring)
    query = {"type": "postgres", "url": warehouse.url, "query": "SELECT id, pay FROM t"}
    result = compare(pa.table({"id": [1], "pay": [1]}), query, keys="id")
    assert (result.summary.changed, "987654321" in result.to_html()) == (1, False)
    with pytest.raises(JobError, match="'born' is not encrypted as the job's field is"):
        warehouse.load(people, mode="merge")


def test_tags_leave_the_rest_of_a_comment_alone(warehouse):
    warehouse.run("CREATE TABLE t (pay int); COMMENT ON COLUMN t.pay IS 'It''s monthly'")
    warehouse.load({"type": "arrow", "data": pa.table({"pay": [1]}), "protect": "pay"})
    warehouse.load({"pay": [2]}, mode="replace")
    assert warehouse.run("SELECT col_description('t'::regclass, 1)") == [
        ('It\'s monthly\nmegadiff: {"format": 1, "protected": [""]}',)
    ]
    warehouse.run("COMMENT ON COLUMN t.pay IS 'megadiff: {'")
    with pytest.raises(DataError, match="damaged line in its comment"):
        warehouse.assert_match(pa.table({"pay": [2]}))
