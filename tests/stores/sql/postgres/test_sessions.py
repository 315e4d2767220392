"""What is read must not depend on a server's settings, its encoding, or a pooler in front of it."""

import time

import psycopg
import pyarrow as pa
import pytest

from airflow_provider_megadiff import compare
from airflow_provider_megadiff.errors import DataError, JobError, TransientError
from airflow_provider_megadiff.stores.sql.postgres import server
from airflow_provider_megadiff.stores.sql.reader.errors import Stage, convert_error
from tests.support.jdbc import through_driver
from tests.support.pgbouncer import pgbouncer
from tests.support.postgres import execute
from tests.support.reading import WITH_SERVERS, fetched, ids, opened, read_texts, texts_of
from tests.support.stand_ins import redshift_greeting

pytestmark = WITH_SERVERS


def native(url):
    return {"type": "postgres", "url": url}


def create_database(postgres, name, options=""):
    execute(postgres, f"CREATE DATABASE {name} TEMPLATE template0 {options}")
    return f"{postgres.rpartition('/')[0]}/{name}"


@pytest.fixture(scope="module")
def reader(postgres):
    """The URL of a login that a policy shows one of the two rows of the table `tenants`."""
    execute(
        postgres,
        """CREATE ROLE reader LOGIN PASSWORD 'of-reader';
        CREATE TABLE tenants AS SELECT generate_series(1, 2) id; ALTER TABLE tenants ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON tenants USING (id = 1); GRANT SELECT ON tenants TO reader;
        CREATE VIEW tenants_view AS TABLE tenants; ALTER VIEW tenants_view OWNER TO reader""",
    )
    return f"postgresql://reader:of-reader@{postgres.partition('@')[2]}"


@pytest.fixture(scope="module")
def pooled_reader(reader):
    with pgbouncer(reader) as url:
        yield url


@pytest.mark.parametrize("way", [native, through_driver])
@pytest.mark.parametrize("login", ["reader", "pooled_reader"])
@pytest.mark.parametrize(
    "relation",
    [{"table": "tenants"}, {"table": "TENANTS"}, {"table": "tenants_view"}, {"query": "SELECT id FROM tenants"}],
    ids=str,
)
def test_row_security_is_refused_unless_accepted(request, way, login, relation):
    source, copy = way(request.getfixturevalue(login)) | relation, pa.table({"id": [1]})
    with pytest.raises(JobError, match=r'row-level security policy for table "tenants".*accept_row_security'):
        compare(source, copy, keys=["id"])
    assert compare(source | {"accept_row_security": True}, copy, keys=["id"]).summary.equal == 1


def test_a_login_that_bypasses_row_security_reads_every_row(postgres, reader):
    assert ids(read_texts(native(postgres) | {"table": "tenants"})) == [1, 2]


def test_no_setting_stays_behind_in_the_pooler(pooled_reader):
    read_texts(native(pooled_reader) | {"query": "SELECT tstzrange(now(), NULL) r"})
    assert execute(pooled_reader, "SELECT id, current_setting('TimeZone') FROM tenants") == [(1, "America/New_York")]


def test_a_policy_added_after_planning_is_refused(postgres, reader, name):
    execute(postgres, f"CREATE TABLE {name} AS SELECT 1 id; GRANT SELECT ON {name} TO reader")
    with opened(native(reader) | {"table": name}) as reading:
        execute(postgres, f"ALTER TABLE {name} ENABLE ROW LEVEL SECURITY")
        with pytest.raises(JobError, match="accept_row_security"):
            texts_of(reading)


PRINTED = """CREATE SCHEMA other; CREATE TABLE other.t ();
    CREATE TYPE mixed AS (at timestamptz, day date, span interval, raw bytea, ratio float8, price money, of regclass);
    CREATE DOMAIN instants timestamptz[];
    CREATE TABLE printed AS SELECT tstzrange('2024-01-02 12:00Z', NULL) instants, daterange('2024-01-02', NULL) days,
        tstzmultirange(tstzrange('2024-01-02 12:00Z', NULL)) many, 'other.t'::regclass relation, NULL::tstzrange absent,
        ROW('2024-01-02 12:00Z', '2024-01-02', '1 day 2 hours', '\\x00ff', 0.1::float8 + 0.2, 1, 'other.t')::mixed
            AS whole,
        ARRAY[tstzrange('2024-01-02 12:00Z', NULL)] listed, ARRAY['{2024-01-02 12:00Z}'::instants] nested"""
UNUSUAL = {
    "TimeZone": "'Asia/Kolkata'",
    "DateStyle": "German",
    "IntervalStyle": "iso_8601",
    "bytea_output": "escape",
    "extra_float_digits": "-3",
    "search_path": "other, public",
}


def test_printed_values_do_not_depend_on_the_session(postgres, name):
    usual, unusual = (create_database(postgres, f"{name}_{number}") for number in (1, 2))
    for url in (usual, unusual):
        execute(url, PRINTED)
    for setting, value in UNUSUAL.items():
        execute(postgres, f"ALTER DATABASE {name}_2 SET {setting} = {value}")
    table = {"table": "printed"}
    assert compare(native(usual) | table, native(unusual) | table).summary.equal == 1
    [row] = read_texts(native(unusual) | table)
    assert (row["instants"], row["relation"]) == ('"[\\"2024-01-02 12:00:00+00\\",)"', '"other.t"')
    query = {"query": "SELECT instants, days, many, relation, absent, whole, listed FROM printed"}
    assert read_texts(through_driver(unusual) | query) == read_texts(native(usual) | query)


def test_a_query_keeps_the_meaning_that_its_session_gives_it(postgres):
    query = """SELECT tstzrange(date_trunc('day', at), NULL) since, at::date AS day, '01/02/2024'::date literal
        FROM unnest('{2024-01-02 03:00Z,2024-01-02 04:00Z}'::timestamptz[]) at"""
    row = {"since": '"[\\"2024-01-01 05:00:00+00\\",)"', "day": '"2024-01-01"', "literal": '"2024-02-01"'}
    assert read_texts(native(postgres) | {"query": query}) == [row, row]


@pytest.fixture
def in_parts(postgres, name):
    execute(postgres, f"CREATE TABLE {name} AS SELECT generate_series(1, 1000) id")
    return {"table": name, "partitions": 2}


def test_the_snapshot_outlasts_the_poolers_idle_timeout(postgres, in_parts, monkeypatch):
    monkeypatch.setattr(server, "_HEARTBEAT_SECONDS", 0.05)
    with pgbouncer(postgres, idle_transaction_timeout=2) as url, opened(native(url) | in_parts) as reading:
        time.sleep(3)
        assert ids(texts_of(reading)) == list(range(1, 1001))


def test_a_pooler_that_ends_the_snapshot_is_named(postgres, in_parts, monkeypatch):
    monkeypatch.setattr(server, "_HEARTBEAT_SECONDS", 600)
    with pgbouncer(postgres, idle_transaction_timeout=1) as url, opened(native(url) | in_parts) as reading:
        while execute(postgres, "SELECT 1 FROM pg_stat_activity WHERE query LIKE '%pg_export_' || 'snapshot()'"):
            time.sleep(0.1)
        with pytest.raises(TransientError, match="idle_transaction_timeout"):
            texts_of(reading)


@pytest.mark.parametrize("way", [native, through_driver])
def test_the_servers_limits_on_a_transaction_are_lifted(postgres, name, way):
    url = create_database(postgres, name)
    limits = "SELECT name, setting FROM pg_settings WHERE name ~ '^(idle_in_)?transaction_(session_)?timeout'"
    settings = [setting for setting, _ in execute(url, limits)]
    for setting in settings:
        execute(postgres, f"ALTER DATABASE {name} SET {setting} = '1min'")
    assert [row["setting"] for row in read_texts(way(url) | {"query": limits})] == ['"0"'] * max(len(settings), 1)


def test_a_transaction_timeout_is_named():
    error = convert_error("t", "25P04", "terminating connection due to transaction timeout", [], Stage.READING)
    assert "Raise the server's transaction_timeout" in str(error)


def test_a_sql_ascii_database_is_read_in_the_encoding_that_the_url_names(postgres, name):
    url = create_database(postgres, name, "ENCODING SQL_ASCII")
    latin = f"{url}?client_encoding=latin1"
    execute(
        latin,
        """CREATE TABLE t AS SELECT 'café'::text k, ARRAY['ü'] "größe", '{"é": 1}'::json j, 'é'::name n
        FROM generate_series(1, 500)""",
    )
    row = {"k": '"café"', "größe": '["ü"]', "j": '{"é":1}', "n": '"é"'}
    with opened(native(latin) | {"table": "t", "partitions": 2}) as reading:
        assert (len(reading.splits), texts_of(reading)) == (2, [row] * 500)
        assert fetched(reading, k=['"café"', '"東京"']) == [row] * 500
    with pytest.raises(DataError, match="client_encoding=LATIN1"):
        read_texts(native(url) | {"query": "SELECT k FROM t"})
    with pytest.raises(JobError, match="non-ASCII"):
        read_texts(native(latin) | {"query": "SELECT k FROM t WHERE k = 'café'"})


@pytest.mark.parametrize("way", [native, through_driver])
def test_a_key_outside_the_databases_characters_is_in_no_row(postgres, name, way):
    url = create_database(postgres, name, "ENCODING LATIN1")
    execute(url, "CREATE TABLE t AS SELECT unnest('{café,tea}'::text[]) k")
    source = way(url) | {"table": "t"}
    with opened(source) as reading:
        assert fetched(reading, k=['"café"', '"東京"']) == [{"k": '"café"'}]
    summary = compare(pa.table({"k": ["café", "東京"]}), source, keys=["k"], recheck={"delay": 0}).summary
    assert (summary.equal, summary.left_only, summary.right_only, summary.recheck.settled) == (1, 1, 1, 0)


def test_an_inherited_table_with_a_foreign_child(postgres, in_parts):
    name, login = in_parts["table"], psycopg.conninfo.conninfo_to_dict(postgres)
    execute(
        postgres,
        f"""CREATE EXTENSION IF NOT EXISTS postgres_fdw; CREATE VIEW {name}_remote AS SELECT 1001 id;
        CREATE SERVER {name} FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '127.0.0.1', port '{login["port"]}');
        CREATE USER MAPPING FOR postgres SERVER {name} OPTIONS (user 'postgres', password '{login["password"]}');
        CREATE TABLE {name}_child () INHERITS ({name});
        CREATE FOREIGN TABLE {name}_far () INHERITS ({name}_child) SERVER {name}
            OPTIONS (table_name '{name}_remote')""",
    )
    assert ids(read_texts(native(postgres) | in_parts)) == list(range(1, 1002))


def test_redshift_is_refused_with_the_way_that_works():
    with redshift_greeting() as url, pytest.raises(JobError, match=r"Amazon Redshift.*jdbc:redshift:"):
        read_texts(native(url) | {"table": "t"})
