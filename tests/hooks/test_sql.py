"""Any SQL connection as a source: natively where megadiff has a dialect, and else through its provider's hook."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from urllib.parse import urlsplit
from uuid import UUID

import duckdb
import pyarrow as pa
import pytest
from airflow.sdk.providers_manager_runtime import HookInfo, ProvidersManagerTaskRuntime

from airflow_provider_megadiff import compare, reconcile
from airflow_provider_megadiff.errors import DataError, JobError, TransientError
from airflow_provider_megadiff.hooks import SqlReadHook, resolve
from airflow_provider_megadiff.operators import CompareOperator
from airflow_provider_megadiff.report.story import list_notes
from airflow_provider_megadiff.stores.sql.reader.objects import ObjectColumn, WrongTypeError
from tests.support.airflow import run_dag
from tests.support.cli import run_command
from tests.support.faults import dropping_relay
from tests.support.jdbc import database, execute_jdbc
from tests.support.mariadb import PASSWORD, execute_mysql
from tests.support.postgres import execute
from tests.support.reading import WITH_SERVERS, fetched, ids, opened, read_texts, texts_of

pytestmark = WITH_SERVERS


@pytest.fixture
def connect(monkeypatch):
    """A function that defines a connection, and gives its source without a table."""
    for conn_type, hook in {"duck": "DuckDbHook", "rows": "RowsHook"}.items():
        found = HookInfo(f"tests.support.sql_provider.{hook}", f"{conn_type}_conn_id", "tests", hook, conn_type, True)
        monkeypatch.setitem(ProvidersManagerTaskRuntime().hooks, conn_type, found)

    def connect(conn_type, **settings):
        monkeypatch.setenv(f"AIRFLOW_CONN_{conn_type.upper()}_DB", json.dumps({"conn_type": conn_type} | settings))
        return {"type": "sql", "conn_id": f"{conn_type}_db"}

    return connect


@pytest.fixture
def login(mysql):
    return {
        "host": "127.0.0.1",
        "port": urlsplit(mysql["url"]).port,
        "login": "app",
        "password": PASSWORD,
        "schema": "app",
    }


@pytest.fixture
def sqlite_file(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.executescript("CREATE TABLE t (id INT, k TEXT, PRIMARY KEY (k, id)); INSERT INTO t VALUES (1, 'a')")
    return tmp_path / "shop.db"


def test_mysql_and_sqlite_connections_need_no_provider(connect, login, sqlite_file, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_AS_URI", f"sqlite://{sqlite_file}")
    for conn_id in (connect("sqlite", host=str(sqlite_file))["conn_id"], "as_uri"):
        assert [batch.to_pylist() for batch in SqlReadHook(conn_id).read("t")] == [[{"id": 1, "k": "a"}]]
    source = connect("mysql", **login, extra={"cursor": "dictcursor"}) | {"query": "SELECT 1 id"}
    assert read_texts(source, resolve) == [{"id": "1"}]
    with pytest.raises(JobError, match=r"is for MySQL or MariaDB. Give the source the type 'sql'"):
        read_texts(source | {"type": "postgres"}, resolve)


def test_a_connection_without_its_provider_is_named(connect):
    with pytest.raises(JobError, match=r"has the type 'teradata'.*Install its Airflow provider"):
        read_texts(connect("teradata") | {"table": "t"}, resolve)


def test_the_command_and_the_operator(connect, login, mysql, sqlite_file, name, dag, work):
    execute_mysql(mysql, f"CREATE TABLE {name} SELECT 1 id, 'a' k")
    left, right = connect("mysql", **login) | {"table": name}, connect("sqlite", host=str(sqlite_file)) | {"table": "t"}
    done = run_command("compare", json.dumps(left), json.dumps(right), "--key", "id", "--json")
    assert json.loads(done.stdout)["verdict"] == "match"
    CompareOperator(task_id="check", left=left, right=right, keys=["id"])
    assert run_dag(dag).xcom("check")["dialects"]["right"]["name"] == "sqlite"


def test_every_dialect_gives_the_tables_key_without_tagging_it(mysql, postgres, sqlite_file, name):
    create = f'CREATE TABLE {name} (gone INT, "id" INT, "k" VARCHAR(9), PRIMARY KEY ("k", "id"))'
    drop = f"ALTER TABLE {name} DROP COLUMN gone"
    execute(postgres, f"{create}; {drop}")
    execute_mysql(mysql, create.replace('"', ""), drop)
    execute_jdbc(database("h2"), create, drop)
    sqlite = {"type": "sql", "url": f"sqlite:///{sqlite_file}", "table": "t"}
    for source in (mysql, {"type": "sql", "url": postgres}, database("h2") | {"type": "sql"}, sqlite):
        with opened({"table": name} | source) as reading:
            assert (reading.schema.table_key, reading.schema.primary_key) == (("k", "id"), ())
            assert reading.dialect.verified


@pytest.mark.filterwarnings("ignore:Arrow output on a DB-API result")  # DuckDB's advice to use its own API
def test_a_driver_with_arrow(connect, tmp_path):
    with duckdb.connect(tmp_path / "shop.duckdb") as connection:
        connection.execute(
            "CREATE TABLE t AS SELECT n id, nullif(9007199254740992 + n, 9007199254740994) big, "
            "(n / 100)::DECIMAL(30,12) price, [n] list FROM range(1, 4) rows (n)"
        )
    source = connect("duck", host=str(tmp_path / "shop.duckdb")) | {"table": "t", "partition_column": "id"}
    with opened(source | {"partitions": 2}, resolve) as reading:
        assert (len(reading.splits), reading.count(), reading.schema["price"].type) == (2, 3, pa.decimal128(30, 12))
        assert texts_of(reading)[0] == {"id": "1", "big": "9007199254740993", "price": "0.01", "list": "[1]"}
        assert fetched(reading, id=["2"]) == [{"id": "2", "price": "0.02", "list": "[2]"}]
    with pytest.raises(JobError, match=r"duck table missing: .*does not exist"):
        read_texts(source | {"table": "missing"}, resolve)


@pytest.mark.parametrize("dicts", [False, True])
def test_a_driver_with_rows(connect, login, mysql, name, dicts):
    execute_mysql(
        mysql,
        f"CREATE TABLE {name} (id BIGINT, u BIGINT UNSIGNED, price DECIMAL(40,20), at DATETIME(6), b BLOB, k TEXT)",
        f"INSERT {name} VALUES (9007199254740993, {2**64 - 1}, 1.00000000000000000001, '2024-01-02 00:00:00.5', 'a', "
        "'a'), (NULL, 1, 2, NULL, NULL, NULL)",
    )
    source = connect("rows", **login, extra={"dicts": dicts}) | {"table": name}
    assert read_texts(source, resolve) == read_texts(mysql | {"table": name})


def test_a_match_through_an_unverified_driver_says_so(connect, login, mysql, name, tmp_path):
    execute_mysql(mysql, f"CREATE TABLE {name} (f FLOAT)", f"INSERT {name} VALUES (16777216)")
    rounded = pa.table({"f": [16777200.0]})
    assert compare(mysql | {"table": name}, rounded).summary.verdict == "differ"
    summary = compare(
        connect("rows", **login) | {"table": name}, rounded, resolve=resolve, out=tmp_path / "out"
    ).summary
    assert (summary.verdict, summary.dialects["left"].verified) == ("match", False)
    note = "The left was read through a driver that megadiff has not verified (rows), which may round values."
    assert note in list(list_notes(summary))
    assert note in (tmp_path / "out/report.html").read_text()


def test_a_later_value_of_another_type_is_not_cast(connect, login, mysql, name):
    execute_mysql(mysql, f"CREATE TABLE {name} SELECT DATE(IF(seq < 1500, '2024-01-01', 0)) v FROM seq_1_to_1500")
    execute_mysql(mysql, f"UPDATE {name} SET v = 0 WHERE v IS NULL")  # this driver gives a zero date as a string
    with pytest.raises(DataError, match=r"column 'v': a value has another type"):
        read_texts(connect("rows", **login) | {"table": name}, resolve)


@pytest.mark.parametrize(
    ("arrow_type", "value"),
    [
        (pa.int64(), 1.9),
        (pa.int64(), Decimal("1.9")),
        (pa.int64(), True),
        (pa.int64(), 2**63),
        (pa.float64(), 9007199254740993),
        (pa.date32(), datetime(2024, 1, 1, 12)),
        (pa.timestamp("us"), datetime(2024, 1, 1, tzinfo=UTC)),
        (pa.string(), b"a"),
    ],
)
def test_an_object_is_never_cast(arrow_type, value):
    with pytest.raises(WrongTypeError):
        ObjectColumn("v", "v", arrow_type).convert([None, value])


def test_objects_of_any_class_have_exact_text():
    texts = {
        "null": None,
        "1.1": Decimal("1.10"),
        "NaN": Decimal("NaN"),
        '"2024-01-01T00:00:00"': datetime(2024, 1, 1),
        '"2023-12-31T23:00:00Z"': datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=1))),
        '"01:02:03"': time(1, 2, 3),
        '"00000000-0000-0000-0000-000000000000"': UUID(int=0),
        '{"a":[0.1,null,"2024-01-01"],"b":true}': {"b": True, "a": [0.1, None, date(2024, 1, 1)]},
    }
    column = ObjectColumn("v", "v", None)
    assert column.convert(list(texts.values())).fill_null("null").to_pylist() == list(texts)
    with pytest.raises(DataError, match=r"gives a complex"):
        column.convert([1j])


def test_a_dropped_connection_is_resumed_or_gives_no_verdict(connect, login):
    query = {"query": "SELECT seq id, REPEAT('x', 99) v FROM seq_1_to_9000"}
    with dropping_relay(login["port"], after=700_000, times=2) as relay:
        source = connect("rows", **login | {"port": relay.port}) | query
        assert ids(read_texts(source, resolve)) == list(range(1, 9001))
        relay.times = 99
        with pytest.raises(TransientError):
            compare(source, pa.table({"id": [1]}), resolve=resolve)


def test_a_drivers_message_shows_no_password(connect, login):
    # The server's message quotes the user's name.
    source = connect("rows", **login | {"login": "hunter2", "password": "hunter2"}) | {"table": "t"}
    with pytest.raises(JobError, match=r"Access denied") as raised:
        read_texts(source, resolve)
    assert "hunter2" not in str(raised.value)


@pytest.mark.filterwarnings("ignore:Arrow output on a DB-API result")  # DuckDB's advice to use its own API
def test_the_tables_behind_a_hook_are_listed_with_their_keys(connect, login, mysql, name, tmp_path):
    tables = [
        "CREATE TABLE a (x int, y int, v text, PRIMARY KEY (y, x))",
        "CREATE TABLE b (x int PRIMARY KEY)",
        "CREATE VIEW seen AS SELECT * FROM b",
        "INSERT INTO a VALUES (1, 2, 'v')",
    ]
    with duckdb.connect(tmp_path / "shop.duckdb") as connection:
        connection.execute(";".join([*tables, "CREATE SCHEMA audit", 'CREATE TABLE audit."the log" (x int)']))
    execute_mysql(mysql, f"CREATE DATABASE {name}", f"USE {name}", *tables, "INSERT INTO b VALUES (1)")
    duck, rows = connect("duck", host=str(tmp_path / "shop.duckdb")), connect("rows", **login) | {"schema": name}
    result = reconcile(duck, rows, fail_on_structure=True, resolve=resolve)
    assert [(table.name, table.error or table.state) for table in result.summary.tables] == [
        ("a", "match"),
        ("audit.the log", "left_only"),
        ("b", "differ"),
    ]
    assert (result.tables["a"].summary.keys, result.summary.skipped["left"]) == (["y", "x"], {"view": ["seen"]})
    assert reconcile(duck, duck, include="audit.*", resolve=resolve).matches
    with pytest.raises(JobError, match=r"no schema 'audti'.*Did you mean 'audit'"):
        reconcile(duck | {"schema": "audti"}, rows, resolve=resolve)
