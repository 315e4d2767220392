import logging
import threading
import time
from urllib.parse import urlsplit

import pytest

from airflow_provider_megadiff.errors import CancelledError, DataError, JobError, TransientError
from airflow_provider_megadiff.monitor import CURRENT, Monitor
from airflow_provider_megadiff.spec.registry import parse_source
from airflow_provider_megadiff.stores.sql.jdbc import rows as jdbc_rows
from airflow_provider_megadiff.stores.sql.postgres import server
from airflow_provider_megadiff.stores.sql.postgres.login import url_access
from tests.support.faults import dropping_relay
from tests.support.jdbc import through_driver
from tests.support.postgres import PASSWORD, execute, free_port
from tests.support.reading import WITH_SERVERS, ids, opened, read_texts, texts_of

pytestmark = WITH_SERVERS

ROWS = 12_000
KILL = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = 'megadiff'"


@pytest.fixture
def large(postgres, name, monkeypatch):
    """A table that is read in many batches, and is larger than what the sockets hold."""
    monkeypatch.setattr(server, "BATCH_BYTES", 50_000)
    monkeypatch.setattr(jdbc_rows, "BATCH_BYTES", 50_000)
    execute(postgres, f"CREATE TABLE {name} AS SELECT id, repeat('x', 100) pad FROM generate_series(1, {ROWS}) id")
    return {"type": "postgres", "url": postgres, "table": name}


def by_way_of(url, relay):
    return url.replace(f":{relay.target}/", f":{relay.port}/")


@pytest.mark.parametrize("settings", [{"partitions": 3}, {"partitions": 3, "partition_column": "id"}])
def test_splits_share_one_snapshot(large, settings):
    with opened(large | settings) as reading:
        first = texts_of(reading, reading.splits[:1])
        execute(
            large["url"], f"UPDATE {large['table']} SET id = {ROWS} - id * 2; INSERT INTO {large['table']} VALUES (7)"
        )
        assert len(reading.splits) == 3
        assert 0 < len(first) < ROWS
        assert ids(first + texts_of(reading, reading.splits[1:])) == list(range(1, ROWS + 1))


@pytest.mark.parametrize(
    ("definition", "splits"),
    [
        (
            "TABLE {0} (id int) PARTITION BY LIST (id); CREATE TABLE {0}a PARTITION OF {0} DEFAULT",
            2,
        ),
        ("TABLE {0} (id int); CREATE TABLE {0}a () INHERITS ({0})", 2),
        ("TABLE {0}a (id int); CREATE VIEW {0} AS SELECT * FROM {0}a", 1),
    ],
)
def test_other_kinds_of_table(postgres, name, definition, splits):
    execute(postgres, f"CREATE {definition.format(name)}; INSERT INTO {name}a SELECT generate_series(1, 1000)")
    with opened({"type": "postgres", "url": postgres, "table": f"public.{name}", "partitions": 2}) as reading:
        assert (len(reading.splits), ids(texts_of(reading))) == (splits, list(range(1, 1001)))


def test_ranges_keep_nan_and_infinity(postgres):
    query = """SELECT v::numeric n, v::float8 f,
        CASE WHEN v ~ 'inf' THEN v ELSE '2024-01-0' || length(v) END::timestamptz t
        FROM unnest('{1,20,NaN,infinity,-infinity,NULL}'::text[]) v"""
    for column in "nft":
        with opened(
            {"type": "postgres", "url": postgres, "query": query, "partition_column": column, "partitions": 2}
        ) as reading:
            assert (len(reading.splits), len(texts_of(reading))) == (2, 6)


def test_a_source_cannot_write(postgres, name):
    execute(postgres, f"CREATE SEQUENCE {name}")
    with pytest.raises(JobError, match=r"read-only transaction\. A source may only read"):
        read_texts({"type": "postgres", "url": postgres, "query": f"SELECT nextval('{name}')"})


def test_a_jdbc_url_needs_no_driver(postgres, name):
    execute(postgres, f"CREATE SCHEMA {name} CREATE VIEW v AS SELECT 1 id")
    url = f"jdbc:postgresql://127.0.0.1:{urlsplit(postgres).port}/postgres?currentSchema={name}&user=postgres"
    assert ids(read_texts({"type": "jdbc", "url": url, "password": PASSWORD, "table": "v"})) == [1]
    with pytest.raises(JobError, match="only the Java driver knows"):
        read_texts({"type": "jdbc", "url": f"{url}&socketFactory=x", "table": "v"})


def test_ssl_in_a_jdbc_url_is_never_weakened():
    assert url_access("jdbc:postgresql://db/x?ssl=true", {}).parameters["sslmode"] == "verify-full"
    assert url_access("jdbc:postgresql://db/x?ssl", {}).parameters["sslmode"] == "verify-full"
    assert url_access("jdbc:postgresql://db/x?ssl=true&sslmode=require", {}).parameters["sslmode"] == "require"


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda url: url.replace(PASSWORD, "wr0ng-word"), JobError, "password authentication failed"),
        (lambda url: url.replace(PASSWORD, "x@wr0ng-word"), JobError, "percent-encoded"),
        (lambda url: url.replace(PASSWORD, "wr0ng-word/x"), JobError, "percent-encoded"),
        (lambda url: url.replace(PASSWORD, "wr0ng-word%zz"), JobError, "percent-encoded"),
        (lambda url: f"{url}x", JobError, 'database "postgresx" does not exist'),
        (lambda url: f"{url}?sslmode=require", JobError, "does not support SSL"),
        (lambda url: url.replace(str(urlsplit(url).port), str(free_port())), TransientError, "refused.*attempt 6"),
    ],
)
def test_a_failed_login_shows_no_password(postgres, caplog, change, error, message):
    caplog.set_level(logging.DEBUG)
    source = {"type": "postgres", "url": change(postgres), "query": "SELECT 1"}
    with pytest.raises(error, match=message) as raised:
        read_texts(source)
    shown = f"{raised.getrepr(style='native')}{caplog.text}{parse_source(source)!r}{parse_source(source).settings()}"
    assert PASSWORD not in shown
    assert "wr0ng" not in shown


def test_a_wrong_password_for_the_java_driver(postgres):
    source = through_driver(postgres.replace(PASSWORD, "wr0ng-word")) | {"query": "SELECT 1"}
    with pytest.raises(JobError, match="password authentication failed") as raised:
        read_texts(source)
    assert "wr0ng" not in str(raised.value)


def test_a_split_shows_no_password(large):
    for source in (large, through_driver(large["url"]) | {"table": large["table"]}):
        with opened(source) as reading:
            assert PASSWORD not in repr(reading)


@pytest.mark.parametrize("way", ["native", "in parts", "driver"])
def test_a_dropped_connection_loses_and_doubles_no_row(large, way):
    with dropping_relay(urlsplit(large["url"]).port, after=650_000, times=2) as relay:
        url = by_way_of(large["url"], relay)
        source = (
            large
            | {"native": {"url": url}, "in parts": {"url": url, "partitions": 2}, "driver": through_driver(url)}[way]
        )
        assert ids(read_texts(source)) == list(range(1, ROWS + 1))
    assert relay.drops == 2


def test_retries_are_bounded(large):
    with (
        dropping_relay(urlsplit(large["url"]).port, after=600_000, times=99) as relay,
        pytest.raises(TransientError, match="attempt 6"),
    ):
        read_texts(large | {"url": by_way_of(large["url"], relay)})
    assert relay.drops == 6


def test_a_read_is_not_resumed_over_other_rows(large):
    def delete():
        execute(large["url"], f"DELETE FROM {large['table']} WHERE id = 1")

    with (
        dropping_relay(urlsplit(large["url"]).port, after=600_000, on_drop=delete) as relay,
        pytest.raises(TransientError, match="a new one gave other rows"),
    ):
        read_texts(large | {"url": by_way_of(large["url"], relay)})


def test_a_killed_backend_loses_and_doubles_no_row(large):
    query = f"SELECT id, repeat(pad, 20) pad FROM {large['table']}"
    with opened(large | {"table": None, "query": query}) as reading:
        batches = reading.splits[0].read()
        first = next(batches)
        assert execute(large["url"], KILL) == [(True,)]
        assert [n for batch in (first, *batches) for n in batch["id"].to_pylist()] == list(range(1, ROWS + 1))


def test_a_lost_snapshot_is_a_passing_fault(large):
    with opened(large | {"partitions": 2}) as reading:
        execute(large["url"], KILL)
        with pytest.raises(TransientError, match="the snapshot that its parts share is gone"):
            texts_of(reading)


@pytest.mark.parametrize("way", ["planning", "native", "driver"])
def test_cancelling_stops_a_slow_query(postgres, way):
    monitor = Monitor()

    def cancel_once_asleep():
        while not execute(postgres, "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"):
            time.sleep(0.02)
        monitor.cancel()

    # A decimal column is searched for NaN while the read is planned.
    query = f"SELECT length(pg_sleep(100)::text)::{'numeric(5)' if way == 'planning' else 'int'} n"
    source = through_driver(postgres) if way == "driver" else {"type": "postgres", "url": postgres}
    threading.Thread(target=cancel_once_asleep, daemon=True).start()
    token, started = CURRENT.set(monitor), time.monotonic()
    with pytest.raises(CancelledError):
        read_texts(source | {"query": query})
    CURRENT.reset(token)
    assert time.monotonic() - started < 60


@pytest.mark.parametrize("way", ["native", "driver"])
def test_rows_are_streamed_and_a_read_may_be_left(postgres, way, monkeypatch):
    monkeypatch.setattr(server, "BATCH_BYTES", 50_000)
    monkeypatch.setattr(jdbc_rows, "BATCH_BYTES", 50_000)
    source = through_driver(postgres) if way == "driver" else {"type": "postgres", "url": postgres}
    with opened(source | {"query": "SELECT generate_series(1, 1e15::int8) id"}) as reading:
        batches = reading.splits[0].read()
        assert next(batches)["id"][0].as_py() == 1
        batches.close()


@pytest.mark.parametrize("cast", ["regclass", "regclass::int::numeric(9)", "numeric(9)"])
def test_no_failure_on_a_row_quotes_it(postgres, cast):
    query = f"SELECT v::{cast} FROM unnest('{{hidden}}'::text[]) v"
    with pytest.raises(DataError, match="SQLSTATE") as raised:
        read_texts({"type": "postgres", "url": postgres, "query": query})
    assert "hidden" not in str(raised.value)


def test_a_server_that_rounds_floats_is_overruled(postgres):
    source = {"type": "postgres", "url": f"{postgres}?options=-c%20extra_float_digits%3D0"}
    assert read_texts(source | {"query": "SELECT point(0.1::float8 + 0.2, 1) p"}) == [
        {"p": '"(0.30000000000000004,1)"'}
    ]


def test_a_wrong_literal_is_a_fault_of_the_job(postgres):
    with pytest.raises(JobError, match="invalid input syntax for type integer"):
        read_texts({"type": "postgres", "url": postgres, "query": "SELECT 1 WHERE 1 = 'one'"})
