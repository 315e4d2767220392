"""The rules of single databases behind JDBC: MariaDB's against a real server, and Snowflake's against H2."""

from dataclasses import replace

import pyarrow as pa
import pytest

from airflow_provider_megadiff import compare
from airflow_provider_megadiff.errors import DataError, JobError, TransientError
from airflow_provider_megadiff.runtime.retries import RetryableError
from airflow_provider_megadiff.stores.sql.jdbc import quirks, rows
from airflow_provider_megadiff.stores.sql.jdbc.columns import CellKind, JdbcColumn
from airflow_provider_megadiff.stores.sql.reader.conditions import Family
from tests.support.jdbc import connect_jdbc, database, execute_jdbc
from tests.support.mariadb import mariadb_server
from tests.support.reading import WITH_SERVERS, fetched, ids, opened, read_texts, texts_of

pytestmark = WITH_SERVERS


@pytest.fixture(scope="module")
def mariadb():
    with mariadb_server(default_time_zone="+05:30", sql_mode="", lock_wait_timeout=1) as source:
        yield source


def test_times_and_floats_arrive_exact(mariadb, name):
    execute_jdbc(
        mariadb,
        f"CREATE TABLE {name} (t TIMESTAMP(6), l DATETIME, d DATE, f FLOAT, n TINYINT(1))",
        "SET time_zone = '+01:00'",
        f"INSERT INTO {name} VALUES ('2024-01-01 01:00:00.5', '2024-03-10 02:30', '1582-10-10', 1.2345678, 2)",
        f"INSERT INTO {name} (t) VALUES ('2024-01-02')",
    )
    window = {"field": "t", "start": "2024-01-01T01:00+01:00", "end": "2024-01-01T01:00"}
    assert read_texts(mariadb | {"table": name, "window": window, "partition_column": "t"}) == [
        {"t": '"2024-01-01T00:00:00.5Z"', "l": '"2024-03-10T02:30:00"', "d": '"1582-10-10"', "f": "1.2345678", "n": "2"}
    ]


@pytest.mark.parametrize(
    ("declared", "value", "cause"),
    [
        ("DATE", "0000-00-00", "zero date"),
        ("DATE", "2024-00-10", "zero month or day"),
        ("DATETIME", "0000-00-00", "zero date"),
        ("TIMESTAMP NULL", "0000-00-00", "zero date"),
        ("TIME", "100:00:00", "over 24 hours"),
    ],
)
def test_an_impossible_time_is_named_with_its_row(mariadb, name, monkeypatch, declared, value, cause):
    monkeypatch.setattr(rows, "BATCH_BYTES", 100)
    execute_jdbc(
        mariadb,
        f"CREATE TABLE {name} (id INT PRIMARY KEY, v {declared})",
        f"INSERT INTO {name} SELECT seq, IF(seq = 17, '{value}', NULL) FROM seq_1_to_20",
    )
    with pytest.raises(DataError, match=rf"table {name}, row 17, column 'v': .*{cause}"):
        compare(mariadb | {"table": name}, pa.table({"id": [1]}), keys=["id"])


def test_the_cure_for_a_zero_date_works(mariadb, name):
    execute_jdbc(mariadb, f"CREATE TABLE {name} (v DATE)", f"INSERT INTO {name} VALUES ('0000-00-00'), ('2024-01-02')")
    with pytest.raises(DataError, match=r"column 'v': .*NULLIF\(column, 0\)"):
        read_texts(mariadb | {"table": name, "partition_column": "v"})
    assert read_texts(mariadb | {"query": f"SELECT NULLIF(v, 0) v FROM {name}"}) == [{}, {"v": '"2024-01-02"'}]


def test_a_lock_wait_is_transient(mariadb, name, monkeypatch):
    monkeypatch.setattr(RetryableError, "attempts", 1)
    execute_jdbc(mariadb, f"CREATE TABLE {name} (id INT)", f"CREATE TABLE {name.upper()} (id INT)")
    with opened(mariadb | {"table": name}) as reading, connect_jdbc(mariadb) as holder:
        holder.createStatement().execute(f"LOCK TABLES {name} WRITE")
        with pytest.raises(TransientError, match="Lock wait timeout"):
            texts_of(reading)
        with pytest.raises(TransientError, match="Lock wait timeout"):
            read_texts(mariadb | {"table": name})


def test_a_source_cannot_write(mariadb, name):
    execute_jdbc(mariadb, f"CREATE SEQUENCE {name}")
    with pytest.raises(JobError, match="A source may only read"):
        read_texts(mariadb | {"query": f"SELECT NEXTVAL({name}) n"})


def test_a_wrong_password_is_not_retried(mariadb):
    with pytest.raises(JobError, match="Access denied"):
        read_texts(mariadb | {"password": "wr0ng-word", "query": "SELECT 1"})


def test_the_servers_select_limit_cuts_no_row(mariadb):
    execute_jdbc(mariadb, "SET GLOBAL sql_select_limit = 2")
    try:
        assert ids(read_texts(mariadb | {"query": "SELECT seq id FROM seq_1_to_5"})) == [1, 2, 3, 4, 5]
    finally:
        execute_jdbc(mariadb, "SET GLOBAL sql_select_limit = DEFAULT")


def test_a_key_outside_the_columns_characters_is_in_no_row(mariadb, name):
    execute_jdbc(mariadb, f"CREATE TABLE {name} (k VARCHAR(9)) CHARSET latin1", f"INSERT INTO {name} VALUES ('café')")
    with opened(mariadb | {"table": name}) as reading:
        assert fetched(reading, k=['"café"', '"東京"']) == [{"k": '"café"'}]


@pytest.mark.parametrize(
    ("url", "plain"),
    [
        ("jdbc:aws-wrapper:mysql://db/app", "jdbc:mysql:"),
        ("jdbc:aws-wrapper:mariadb://db/app", "jdbc:mariadb:"),
        ("jdbc:aws-wrapper:postgresql://db/app", "jdbc:postgresql:"),
        ("jdbc:p6spy:mysql:replication://db/app", "jdbc:mysql:"),
        ("jdbc:mysql+srv://db/app", "jdbc:mysql:"),
        ("jdbc:other://mysql:3306/app", "jdbc:h2:"),
        ("jdbc:h2:mem:mysql", "jdbc:h2:"),
    ],
)
def test_a_wrapping_driver_keeps_its_databases_rules(url, plain):
    assert quirks.find_quirks(url) == quirks.find_quirks(plain)


def test_the_server_prints_times_for_snowflake(name, monkeypatch):
    snowflake = replace(quirks.find_quirks("jdbc:snowflake://account"), setup=("SET TIME ZONE 'UTC'",))
    monkeypatch.setitem(quirks._BY_SCHEME, "h2", snowflake)
    source = database("h2")
    execute_jdbc(
        source,
        f"CREATE TABLE {name} (d DATE, t TIME(9), l TIMESTAMP(3), z TIMESTAMP(9) WITH TIME ZONE)",
        f"INSERT INTO {name} VALUES ('2024-01-02', '01:02:03.000000004', '2024-03-10 02:30:00.5', "
        "'2024-01-01 12:00:00.000000001+05:30')",
    )
    times = {"D": '"2024-01-02"', "T": '"01:02:03.000000004"', "L": '"2024-03-10T02:30:00.5"'}
    assert read_texts(source | {"table": name}) == [times | {"Z": '"2024-01-01T06:30:00.000000001Z"'}]
    local = JdbcColumn("at", "at", "timestampltz", CellKind.LOCAL, pa.timestamp("ns"), Family.LOCAL)
    assert snowflake.adjust(local).type == pa.timestamp("ns", "UTC")
