"""Whatever goes wrong in a load, a PostgreSQL table ends with its old rows or the new ones, whole."""

import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from airflow_provider_megadiff import DataError, JobError, Monitor, TransientError, ingest
from airflow_provider_megadiff.errors import CancelledError
from airflow_provider_megadiff.stores.sql.postgres.sink import definition, staging
from airflow_provider_megadiff.stores.sql.postgres.sink.connection import WriteTransaction
from airflow_provider_megadiff.stores.sql.postgres.sink.staging import StagingWriter
from tests.support.loading import TAG, VERSIONED
from tests.support.pgbouncer import pgbouncer

OLD = [(1, "old"), (2, "old")]
NEW = {"id": [2, 3], "note": ["new", "new"]}
NEW_ROWS = [(2, "new"), (3, "new")]

KILL_AFTER = """
import json, os, pkgutil, signal, sys
from airflow_provider_megadiff import ingest

owner, _, name = sys.argv[1].rpartition(".")
owner = pkgutil.resolve_name("airflow_provider_megadiff.stores.sql.postgres.sink." + owner)
original = getattr(owner, name)
setattr(owner, name, lambda *arguments: (original(*arguments), os.kill(os.getpid(), signal.SIGKILL)))
ingest(json.loads(sys.argv[2]))
"""


class BeforePublishing(Monitor):
    """Calls a function once a load has staged and verified all its rows."""

    def __init__(self, action):
        super().__init__()
        self.action = action

    def begin(self, phase, total_rows=None):
        if phase == "Publishing":
            self.action()


@pytest.fixture
def loaded(warehouse):
    warehouse.run("CREATE TABLE t (id int PRIMARY KEY, note text); INSERT INTO t VALUES (1, 'old'), (2, 'old')")
    return warehouse


def end_connections(warehouse, last_statement):
    """End the server's side of the load's connections whose last statement is like this, and wait until they are."""
    query = """SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
        WHERE application_name = 'megadiff' AND query LIKE %s"""
    return warehouse.run(query, [last_statement])


def run_after(monkeypatch, owner, name, action):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: (original(*arguments), action())[0])


@pytest.mark.parametrize(
    ("stage", "rows", "leaves_staging"),
    [
        ("connection:WriteTransaction.copy", OLD, False),
        ("staging:StagingWriter.read_back", OLD, True),
        ("definition.move_sequences", OLD, True),
        ("transaction:PostgresLoad.commit", NEW_ROWS, True),
    ],
)
def test_a_killed_load_leaves_whole_rows_and_the_next_removes_its_staging(loaded, jsonl, stage, rows, leaves_staging):
    source = jsonl("in", pa.table(NEW).to_pylist())
    job = {"source": source, "sink": loaded.sink(mode="replace")}
    killed = subprocess.run([sys.executable, "-c", KILL_AFTER, stage, json.dumps(job)], check=False)
    assert (killed.returncode, loaded.rows(), bool(loaded.staging_tables())) == (-signal.SIGKILL, rows, leaves_staging)
    ingest(job)
    assert (loaded.rows(), loaded.staging_tables()) == (NEW_ROWS, [])


@pytest.mark.parametrize(
    ("owner", "name", "last_statement"),
    [(WriteTransaction, "copy", "COPY %"), (definition, "move_sequences", "%pg_sequence%")],
)
def test_a_dropped_connection_is_worth_a_retry(loaded, monkeypatch, owner, name, last_statement):
    run_after(monkeypatch, owner, name, lambda: end_connections(loaded, last_statement))
    with pytest.raises(TransientError, match="Run the job again"):
        loaded.load(NEW, mode="replace")
    assert loaded.rows() == OLD


@pytest.mark.parametrize("statement", ["TRUNCATE", "DROP TABLE"])
def test_lost_staging_is_never_published(loaded, statement):
    """A server that crashes empties its unlogged tables."""
    monitor = BeforePublishing(lambda: loaded.run(f"{statement} {loaded.staging_tables()[0]}"))
    with pytest.raises(TransientError, match="staged rows were lost"):
        loaded.load(NEW, mode="replace", job={"monitor": monitor})
    assert loaded.rows() == OLD


def test_a_cancelled_load_publishes_nothing(loaded, monkeypatch):
    monitor = Monitor()
    run_after(monkeypatch, definition, "move_sequences", monitor.cancel)
    with pytest.raises(CancelledError):
        loaded.load(NEW, mode="replace", job={"monitor": monitor})
    assert loaded.rows() == OLD


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ("UPDATE {} SET home = jsonb_set(home, '{{city}}', '\"Rome\"')", "a value at 'home.city' is not the one"),
        ("UPDATE {} SET price = price + 1e-16", "a value at 'price' is not the one"),
        ("INSERT INTO {0} TABLE {0}", "it was sent 1 row, and gave back 2"),
    ],
)
def test_verification_catches_a_planted_corruption_of_the_staged_rows(loaded, monkeypatch, change, fault):
    run_after(monkeypatch, StagingWriter, "write", lambda: loaded.run(change.format(*loaded.staging_tables())))
    with pytest.raises(DataError, match=f"failed verification: {fault}") as caught:
        loaded.load({"id": [3], "price": [0.1], "home": [{"city": "Oslo"}]}, mode="replace", add_columns=True)
    assert loaded.rows() == OLD
    assert "Oslo" not in str(caught.value)


@pytest.mark.parametrize("mode", ["replace", "merge"])
def test_verification_catches_a_trigger_that_changes_a_value(loaded, mode):
    loaded.run(
        """CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN NEW.note = upper(NEW.note); RETURN NEW; END';
        CREATE TRIGGER shout BEFORE INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION shout()"""
    )
    with pytest.raises(DataError, match="'note' is not the one that was sent, since a trigger"):
        loaded.load(NEW, mode=mode)
    assert loaded.rows() == OLD
    assert loaded.load({"id": [4], "note": ["LOUD"]}, mode=mode).verified
    assert not loaded.load(NEW, mode=mode, verify=False).verified
    assert (3, "NEW") in loaded.rows()


@pytest.mark.parametrize(
    ("definition_sql", "message"),
    [
        ("ALTER TABLE t ADD CONSTRAINT short CHECK (length(note) < 4)", 'check constraint "short"'),
        ("CREATE UNIQUE INDEX once ON t (note) WHERE id > 2", 'unique constraint "once"'),
        (
            """CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''not %'', NEW.note; END';
            CREATE TRIGGER refuse BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION refuse()""",
            "refused a row",
        ),
    ],
)
def test_a_violated_constraint_fails_the_load_and_shows_no_protected_value(loaded, definition_sql, message):
    loaded.run(definition_sql)
    source = {"type": "arrow", "data": pa.table({"id": [3, 4], "note": ["hush-hush"] * 2}), "protect": "note"}
    with pytest.raises(DataError, match=message) as caught:
        loaded.load(source, mode="replace")
    assert (loaded.rows(), "hush" in str(caught.value)) == (OLD, False)


def test_a_second_load_leaves_the_staging_of_a_live_one(loaded):
    monitor = BeforePublishing(lambda: loaded.load({"id": [9], "note": ["other"]}, mode="replace"))
    loaded.load(NEW, mode="replace", job={"monitor": monitor})
    assert loaded.rows() == NEW_ROWS


def test_a_load_without_a_mode_does_not_join_the_rows_of_another(warehouse):
    monitor = BeforePublishing(lambda: warehouse.load(NEW))
    with pytest.raises(JobError, match="already has rows"):
        warehouse.load(NEW, job={"monitor": monitor})
    assert warehouse.rows() == NEW_ROWS


def test_a_column_that_changes_during_a_load_is_not_cast_by_the_server(warehouse):
    warehouse.run("CREATE TABLE t (price numeric(4,2))")
    monitor = BeforePublishing(lambda: warehouse.run("ALTER TABLE t ALTER price TYPE int"))
    with pytest.raises(TransientError, match="changed while the job was staging"):
        warehouse.load({"price": [1.25]}, job={"monitor": monitor})


@pytest.mark.parametrize("mode", ["replace", "merge"])
def test_writers_that_publish_at_once_take_turns(warehouse, mode):
    together = threading.Barrier(3, timeout=60)

    def load(version):
        rows = {"id": range(version, version + 1000), "version": [version] * 1000}
        warehouse.load(rows, VERSIONED, mode=mode, job={"monitor": BeforePublishing(together.wait)})

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(load, range(3)))
    counts = warehouse.run("SELECT version, count(*) FROM t GROUP BY 1 ORDER BY 1")
    assert counts == ([(0, 1), (1, 1), (2, 1000)] if mode == "merge" else [(counts[0][0], 1000)])


def test_more_staging_tables_than_one_transaction_may_lock(warehouse, jsonl, monkeypatch, tmp_path):
    monkeypatch.setattr(staging, "MAX_TABLES", 2)
    for number in range(5):
        jsonl(f"part{number}", [{"id": number}])
    warehouse.load(tmp_path / "part*.jsonl")
    assert warehouse.rows() == [(number,) for number in range(5)]


def test_rows_of_all_sizes_are_read_back_in_order(warehouse):
    notes = ["x" * (number * 7919 % 1900) for number in range(5000)]
    assert warehouse.load({"id": range(5000), "note": notes}).verified


def test_a_login_with_few_rights_stages_in_another_schema_through_a_pooler(loaded, postgres, name):
    loaded.run(
        f"""CREATE ROLE {name} LOGIN PASSWORD 'few-rights'; CREATE SCHEMA {name} AUTHORIZATION {name};
        GRANT USAGE ON SCHEMA {loaded.schema} TO {name}; GRANT SELECT, INSERT, UPDATE, DELETE ON t TO {name}"""
    )
    with pgbouncer(f"postgresql://{name}:few-rights@{postgres.partition('@')[2]}") as url:
        settings = {"url": url, "table": f"{loaded.schema}.t", "mode": "replace"}
        with pytest.raises(JobError, match="permission denied for schema"):
            loaded.load(NEW, **settings)
        loaded.load(NEW, staging_schema=name, **settings)
        loaded.run("ALTER TABLE t ENABLE ROW LEVEL SECURITY")
        with pytest.raises(JobError, match="row-level security"):
            loaded.load({"id": [7]}, staging_schema=name, **settings)
    assert loaded.rows() == NEW_ROWS


def test_a_spark_task_that_runs_twice_is_published_once(warehouse, engine, jsonl, monkeypatch, tmp_path):
    from airflow_provider_megadiff.engines.spark.engine import _Rows

    run, staged = _Rows.run, []
    monkeypatch.setattr(_Rows, "run", lambda rows, task: (run(rows, task), run(rows, task))[1])
    for number in range(2):
        jsonl(f"part{number}", [{"id": number, "home": {"city": "Oslo"}}])
    monitor = BeforePublishing(lambda: staged.extend(map(warehouse.rows, warehouse.staging_tables())))
    result = warehouse.load(tmp_path / "part*.jsonl", TAG, job={"engine": engine, "monitor": monitor})
    assert (sum(map(len, staged)), result.rows_written, result.verified) == (4, 2, True)
    assert warehouse.rows() == [(0, {"city": "Oslo"}), (1, {"city": "Oslo"})]
