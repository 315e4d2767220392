"""Partitions, windows, lookups, logins and faults of MySQL sources, against a real MariaDB."""

import json
import threading
from urllib.parse import quote, urlsplit

import pyarrow as pa
import pytest

from airflow_provider_megadiff import compare
from airflow_provider_megadiff.errors import CancelledError, DataError, JobError, TransientError
from airflow_provider_megadiff.monitor import CURRENT, Monitor
from airflow_provider_megadiff.runtime.retries import RetryableError
from airflow_provider_megadiff.spec.access import MySqlAccess
from airflow_provider_megadiff.stores.sql.mysql import login, protocol
from tests.support.certificates import self_signed
from tests.support.faults import dropping_relay
from tests.support.mariadb import PASSWORD, connect_mysql, execute_mysql, mariadb_server, native_source
from tests.support.reading import WITH_SERVERS, fetched, ids, opened, read_texts, texts_of

pytestmark = WITH_SERVERS

ROWS = 3000
EVERY_ID = list(range(ROWS + 1))


@pytest.fixture(scope="module")
def events(mysql):
    """A row for each hour from the start of 2024 in UTC, and one of nulls."""
    execute_mysql(
        mysql,
        "SET time_zone = '+00:00'",
        "CREATE TABLE events (id INT, n BIGINT UNSIGNED, price DECIMAL(6,2), share FLOAT, day DATE, at DATETIME, "
        "instant TIMESTAMP NULL, year YEAR, code VARCHAR(9), PRIMARY KEY (id))",
        "INSERT events SELECT seq, seq << 52, seq / 100, seq / 7, DATE(at), at, at, IF(seq, 1901 + seq % 250, 0), "
        f"CONCAT('k', seq) FROM (SELECT seq, '2024-01-01' + INTERVAL seq HOUR at FROM seq_0_to_{ROWS - 1}) hours",
        f"INSERT events (id) VALUES ({ROWS})",
    )
    return mysql | {"table": "events"}


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(protocol, "bytes_per_batch", lambda _: 20_000)


def through(relay, source):
    return source | {"url": source["url"].replace(f":{urlsplit(source['url']).port}/", f":{relay.port}/")}


@pytest.mark.parametrize("column", ["id", "n", "price", "share", "day", "at", "instant", "year"])
def test_ranges_hold_every_row_once(events, column):
    with opened(events | {"partition_column": column, "partitions": 40 if column == "year" else 3}) as reading:
        assert len(reading.splits) > 1
        assert ids(texts_of(reading)) == EVERY_ID
        assert reading.count() == len(EVERY_ID)


@pytest.mark.parametrize("field", ["at", "instant"])
def test_a_window_is_pushed_down(events, field):
    window = {"field": field, "start": "2024-01-02T02:00", "end": "2024-01-02T06:00+01:00"}
    assert ids(read_texts(events | {"window": window})) == [26, 27, 28, 29]


def test_batches_are_bounded(events, small_batches):
    with opened(events) as reading:
        assert max(map(len, reading.splits[0].read())) < 300


def test_fetch_finds_the_keys_and_takes_them_as_data(events):
    odd = [json.dumps(text) for text in ("k1 ", "K2", "it's", "\\", "\0", "", "東京")]
    with opened(events) as reading:
        assert ids(fetched(reading, id=["1", '"2"', "2.5", '"x"'])) == [1, 2]
        assert ids(fetched(reading, n=[str(2999 << 52), str((2998 << 52) + 1), None])) == [2999, ROWS]
        assert ids(fetched(reading, code=['"k3"', *odd])) == ids(fetched(reading, code=['"k3"', *odd[:-1]])) == [3]
        assert ids(fetched(reading, price=["0.04", "0.041"], code=['"k4"', '"k5"'])) == [4]
        assert ids(fetched(reading, year=["70"])) == []
        assert 59 in ids(fetched(reading, instant=['"2024-01-03T11:00:00Z"']))


def test_keys_that_the_collation_calls_equal_are_fetched_once_each(mysql, name):
    execute_mysql(
        mysql,
        f"CREATE TABLE {name} (id INT, k VARCHAR(9) CHARSET latin1)",
        f"INSERT {name} VALUES (1, 'e'), (2, 'E'), (3, 'e '), (4, 'é')",
    )
    apart = ['"e"', *(f'"{number}"' for number in range(600)), '"E"']  # so that they fall into two statements
    with opened(mysql | {"table": name}) as reading:
        assert ids(fetched(reading, k=apart)) == [1, 2]
        assert ids(fetched(reading, k=['"é"', '"東京"'])) == [4]


def test_recheck_settles_a_row_that_changed(mysql, name, monkeypatch):
    execute_mysql(
        mysql, f"CREATE TABLE {name} (k CHAR(3), v INT)", f"INSERT {name} VALUES ('a', 0), ('A', 2), ('b', 3)"
    )
    check = Monitor.check

    def catch_up(self, wait=0):
        if wait:
            execute_mysql(mysql, f"UPDATE {name} SET v = 1 WHERE v = 0")
        check(self)

    monkeypatch.setattr(Monitor, "check", catch_up)
    other = pa.table({"k": ["a", "A", "b"], "v": [1, 2, 4]})
    summary = compare(mysql | {"table": name}, other, keys=["k"], recheck={"delay": 1}).summary
    assert (summary.equal, summary.changed, summary.recheck.settled) == (2, 1, 1)


def test_any_name_works(mysql):
    execute_mysql(
        mysql, "CREATE TABLE `Odd ``x``; --` (`a.b` INT, `{0} %s ```  INT)", "INSERT `Odd ``x``; --` SELECT 1, 2"
    )
    source = mysql | {"table": 'app."Odd `x`; --"', "partition_column": "{0} %s `"}
    assert read_texts(source) == [{"a.b": "1", "{0} %s `": "2"}]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"table": "event"}, "MySQL table event: there is no such table or view. Did you mean 'events'"),
        ({"table": "no.such.place"}, "no such table"),
        ({"table": None, "query": "SELEC 1"}, "query: .*Check 'table' or 'query'"),
        ({"table": None, "query": "SELECT * FROM events; DELETE FROM events"}, "query: "),
        ({"partitions": 2}, "needs a 'partition_column'"),
        ({"password": "wr0ng-word"}, "Access denied"),
    ],
)
def test_a_wrong_job_is_named(events, settings, message):
    with pytest.raises(JobError, match=message):
        read_texts(events | settings)


def test_a_source_cannot_write(mysql, name):
    execute_mysql(mysql, f"CREATE SEQUENCE {name}")
    with pytest.raises(JobError, match=r"A source may only read"):
        read_texts(mysql | {"query": f"SELECT NEXTVAL({name}) n"})


def test_a_failure_after_some_rows_gives_no_verdict_and_quotes_no_value(events, small_batches):
    query = "SELECT id, IF(id < 2900, 0, n * 987654321) v FROM events"
    with pytest.raises(DataError, match=r"SQLSTATE 22003") as raised:
        compare(events | {"table": None, "query": query}, pa.table({"id": [1]}), keys=["id"])
    assert "987654321" not in str(raised.value)


def test_a_dropped_connection_is_resumed(events, small_batches):
    with dropping_relay(urlsplit(events["url"]).port, after=150_000, times=2) as relay:
        assert ids(read_texts(through(relay, events))) == EVERY_ID
        assert relay.drops == 2


@pytest.mark.parametrize("after", [0, 150_000])
def test_a_connection_that_keeps_dropping_gives_no_verdict(events, small_batches, after):
    with (
        dropping_relay(urlsplit(events["url"]).port, after, times=99) as relay,
        pytest.raises(TransientError) as raised,
    ):
        compare(through(relay, events), events, keys=["id"])
    assert PASSWORD not in str(raised.value)


def test_a_lock_wait_is_transient(mysql, name, monkeypatch):
    monkeypatch.setattr(RetryableError, "attempts", 1)
    execute_mysql(mysql, f"CREATE TABLE {name} (id INT)")
    with connect_mysql(mysql) as holder:
        holder.cursor().execute(f"LOCK TABLES {name} WRITE")
        with pytest.raises(TransientError, match=r"Lock wait timeout"):
            read_texts(mysql | {"table": name})


def test_a_read_that_waits_can_be_cancelled(mysql):
    monitor = Monitor()
    with opened(mysql | {"query": "SELECT SLEEP(600) FROM seq_1_to_2"}) as reading:
        token = CURRENT.set(monitor)
        threading.Timer(0.3, monitor.cancel).start()
        try:
            with pytest.raises(CancelledError):
                texts_of(reading)
        finally:
            CURRENT.reset(token)


@pytest.mark.parametrize("scheme", ["mysql", "mariadb", "mysql+pymysql", "jdbc:mysql", "jdbc:mariadb"])
def test_any_form_of_url_needs_no_java(mysql, name, scheme):
    password = "p@ss/wörd€?#%"
    execute_mysql(mysql, f"CREATE USER {name}@'127.0.0.1' IDENTIFIED BY '{password}'")
    url = f"{scheme}://{name}:{quote(password, safe='')}@127.0.0.1:{urlsplit(mysql['url']).port}?charset=utf8"
    with opened({"type": "sql", "url": url, "query": "SELECT 1 id"}) as reading:
        assert (reading.dialect.name, ids(texts_of(reading))) == ("mysql", [1])


@pytest.mark.parametrize("password", ["hun/ter2", "hun?ter2", "hun#ter2", "12/ter2", "12?ter2=", "[ter2"])
def test_a_malformed_url_shows_no_part_of_its_password(password):
    with pytest.raises(JobError, match=r"MySQL 'url'") as raised:
        login.url_access(f"mysql://app:{password}@127.0.0.1/app", {})
    assert "ter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("extra", "mode"),
    [
        ({"cursor": "dictcursor"}, "PREFERRED"),
        ({"ssl": '{"ca": "ca.pem"}'}, "VERIFY_CA"),
        ({"ssl": {"cert": "c.pem", "key": "k.pem"}}, "REQUIRED"),
        ({"ssl_ca": "ca.pem", "ssl_verify_identity": True}, "VERIFY_IDENTITY"),
        ({"ssl_mode": "verify-ca"}, "VERIFY_CA"),
    ],
)
def test_the_providers_ssl_extras_are_kept(extra, mode):
    assert login.find_ssl_mode(MySqlAccess(login.read_extra(extra))) == mode


def test_required_ssl_is_never_dropped(mysql):
    with pytest.raises(JobError, match=r"SSL is required"):
        read_texts(mysql | {"url": mysql["url"] + "?ssl_mode=REQUIRED", "query": "SELECT 1"})
    assert login.find_ssl_mode(MySqlAccess({}, token=lambda: "token")) == "REQUIRED"


def test_rows_travel_over_verified_ssl(tmp_path):
    files, root = self_signed(), tmp_path / "root.crt"
    query = "SELECT JSON_ARRAY(variable_value <> '') v FROM information_schema.session_status WHERE variable_name = "
    with mariadb_server(files, ssl_cert="../server.crt", ssl_key="../server.key") as server:
        url = f"{native_source(server)['url']}?sslMode=VERIFY_IDENTITY&ssl_ca={root}"
        source = {"type": "sql", "url": url, "query": f"{query}'Ssl_cipher'"}
        root.write_bytes(files["server.crt"])
        assert read_texts(source) == [{"v": "[true]"}]
        root.write_bytes(self_signed()["server.crt"])
        with pytest.raises(JobError, match=r"certificate verify failed"):
            read_texts(source)
