"""SQLite files, whose values each have a type of their own."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from airflow_provider_megadiff import compare
from airflow_provider_megadiff.errors import DataError, JobError, TransientError
from airflow_provider_megadiff.stores.sql.sqlite import table
from tests.support.reading import fetched, ids, opened, read_texts, texts_of


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a shop #1.db"


@pytest.fixture
def sqlite(path):
    """A function that runs a script, and gives the source of the table `t`."""

    def run(script):
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(script)
        return {"type": "sql", "url": f"sqlite:///{path}", "table": "t"}

    return run


@pytest.mark.parametrize(
    ("declared", "arrow_type", "values"),
    [
        ("INTEGER", pa.int64(), {"9007199254740993": "9007199254740993"}),
        ("REAL", pa.float64(), {"0.1 + 0.2": "0.30000000000000004", "9e999": "Infinity"}),
        ("TEXT", pa.string(), {"'007'": '"007"', "'a' || char(0) || 'b'": '"a\\u0000b"'}),
        ("BLOB", pa.binary(), {"X'00FF'": '"AP8="'}),
        ("DATETIME", None, {"'2024-01-02 03:04:05'": '"2024-01-02 03:04:05"'}),
        ("BIGINT", pa.int64(), {}),
        ("DECIMAL(9,2)", None, {"2.00": "2"}),
        ("", None, {"9007199254740993": "9007199254740993", "0.1 + 0.2": "0.30000000000000004"}),
        ("INT", None, {"1": "1", "1.9": "1.9", "'n/a'": '"n/a"', "X'00'": '"AA=="'}),
    ],
)
def test_a_column_has_the_type_of_its_values(sqlite, declared, arrow_type, values):
    rows = ", ".join(f"({value})" for value in [*values, "NULL"])
    with opened(sqlite(f"CREATE TABLE t (v {declared}); INSERT INTO t VALUES {rows}")) as reading:
        column = reading.schema["v"]
        assert (None if column.kind == "document" else column.type) == arrow_type
        assert [row.get("v") for row in texts_of(reading)] == [*values.values(), None]


def numbers(count):
    return f"WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < {count})"


def test_an_odd_value_in_the_last_row_is_kept(sqlite):
    source = sqlite(f"CREATE TABLE t AS {numbers(5000)} SELECT id, iif(id < 5000, id, 1.9) v FROM n")
    assert read_texts(source)[-1] == {"id": "5000", "v": "1.9"}


def test_a_type_that_appears_after_planning_is_not_cast(sqlite):
    with opened(sqlite("CREATE TABLE t (v INT); INSERT INTO t VALUES (1)")) as reading:
        sqlite("UPDATE t SET v = 1.9")
        with pytest.raises(TransientError, match=r"column 'v': it changed"):
            texts_of(reading)


def test_a_blob_differs_from_its_base64(sqlite):
    source = sqlite("CREATE TABLE t (id, v, w); INSERT INTO t VALUES (1, X'00', 'AA=='), (2, 'AA==', X'00'), (3, 1, 1)")
    left, right = (source | {"table": None, "query": f"SELECT id, {column} v FROM t"} for column in "vw")
    summary = compare(left, right, keys=["id"]).summary
    assert (summary.equal, summary.changed) == (1, 2)


def test_a_migration_to_typed_columns_matches(sqlite):
    source = sqlite(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, price DECIMAL(9,2), at DATETIME, open BOOLEAN);"
        "INSERT INTO t VALUES (1, 19.99, '2024-01-02 03:04:05', 1), (2, 2.00, NULL, 0)"
    )
    prices, times = [Decimal("19.99"), Decimal("2.00")], [datetime(2024, 1, 2, 3, 4, 5), None]
    migrated = pa.table({"id": [1, 2], "price": prices, "at": times, "open": [True, False]})
    summary = compare(source, migrated, rules=[{"path": "open", "as": "boolean"}]).summary
    assert (summary.verdict, summary.keys, summary.dialects["left"].verified) == ("match", [], True)


@pytest.mark.parametrize("column", ["id", "share", "mixed"])
def test_ranges_hold_every_row_once(sqlite, column):
    select = "SELECT id, nullif(id, 7) / 3.0 share, iif(id % 2, id, id / 7.0) mixed FROM n"
    source = sqlite(f"CREATE TABLE t AS {numbers(90)} {select}")
    with opened(source | {"partition_column": column, "partitions": 3}) as reading:
        assert (len(reading.splits), ids(texts_of(reading)), reading.count()) == (3, list(range(1, 91)), 90)


def test_windows_and_lookups(sqlite):
    source = sqlite(
        "CREATE TABLE t (id INT, k TEXT COLLATE NOCASE, at TEXT);"
        "INSERT INTO t VALUES (1, 'a', '2024-01-01 10:00:00'), (2, 'A', '2024-01-02T01:00+02:00'), "
        "(9, 'b', '2024-01-02')"
    )
    epochs = {"field": "id", "unit": "s", "start": "1970-01-01T00:00:02", "end": "1970-01-01T00:00:05"}
    assert ids(read_texts(source | {"window": epochs})) == [2]
    day = {"field": "at", "start": "2024-01-01", "end": "2024-01-02"}
    assert compare(source | {"window": day}, pa.table({"id": [1, 2]}), fields=["id"]).summary.verdict == "match"
    with opened(source) as reading:
        assert ids(fetched(reading, k=['"a"', *(f'"{number}"' for number in range(600)), '"A"'])) == [1, 2]
        assert ids(fetched(reading, k=['"a"'])) == ids(fetched(reading, id=["1", '"x"'])) == [1]


def test_large_values_make_small_batches(sqlite):
    with opened(sqlite(f"CREATE TABLE t AS {numbers(60)} SELECT zeroblob(1000000) v FROM n")) as reading:
        assert max(map(len, reading.splits[0].read())) <= 16


def test_a_wrong_path_creates_no_file(path):
    with pytest.raises(JobError, match=r"there is no file"):
        read_texts({"type": "sql", "url": f"sqlite:///{path}", "table": "t"})
    assert not path.exists()


def test_faults_are_named(sqlite, path):
    source = sqlite("CREATE TABLE t (v); INSERT INTO t VALUES (CAST(X'736563726574FF' AS TEXT))")
    with pytest.raises(JobError, match=r"no such table or view. Did you mean 't'"):
        read_texts(source | {"table": "tt"})
    with pytest.raises(JobError, match=r"SQLite query: .*syntax error"):
        read_texts(source | {"table": None, "query": "DELETE FROM t"})
    with pytest.raises(DataError, match=r"not valid UTF-8") as raised:
        read_texts(source)
    assert "secret" not in str(raised.value)
    path.write_text("id,v\n" * 99)
    with pytest.raises(DataError, match=r"not a database"):
        read_texts(source)


def test_a_locked_file_is_transient(sqlite, path, monkeypatch):
    monkeypatch.setattr(table, "BUSY_SECONDS", 0)
    source = sqlite("CREATE TABLE t (v)")
    with closing(sqlite3.connect(path)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        with pytest.raises(TransientError, match=r"database is locked"):
            read_texts(source)


@pytest.mark.slow
def test_only_mysql_needs_the_mysql_extra(sqlite):
    source = sqlite("CREATE TABLE t AS SELECT 1 id")
    program = (
        "import sys; sys.modules['pymysql'] = sys.modules['jpype'] = None\n"
        "from tests.support.reading import read_texts\n"
        f"print(read_texts({source}))\n"
        "read_texts({'type': 'sql', 'url': 'mysql://127.0.0.1/app', 'table': 't'})"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert done.stdout == "[{'id': '1'}]\n"
    assert "airflow-provider-megadiff[mysql]" in done.stderr
