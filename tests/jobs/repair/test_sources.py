"""Repairs from other kinds of left side, and from the jobs that a reconciliation saves."""

import json
import sqlite3
import threading
from contextlib import closing
from decimal import Decimal

import psycopg
import pyarrow as pa
import pytest

from airflow_provider_megadiff import compare, ingest, reconcile, repair
from tests.support.cli import run_command
from tests.support.dynamodb import create_table
from tests.support.postgres import execute


@pytest.fixture
def target(postgres, name):
    return {"type": "postgres", "url": postgres, "table": name}


def fix(left, right, out, **settings):
    result = repair(left, right, out=out, apply=True, delete=True, **settings)
    assert (result.skipped_rows, result.remaining) == ([], 0)
    return result.inserted, result.updated, result.deleted


def test_documents_against_columns_in_both_directions(postgres, moto, name, target, tmp_path):
    item = {"at": "2024-01-02T03:04:05Z", "n": Decimal("1.5"), "b": b"\0", "tags": {"x", "y"}, "doc": {"a": [1, None]}}
    items = create_table(moto, f"repair_{name}", [{"id": 1} | item, {"id": 2} | item, {"id": 3}])
    columns = "id int primary key, at timestamptz, n numeric(4,2), b bytea, tags text[], doc jsonb, only_here int"
    execute(postgres, f"create table {name} ({columns}); insert into {name} (id, only_here) values (1, 5)")
    assert fix(items, target, tmp_path) == (2, 1, 0)
    execute(postgres, f"update {name} set at = now(), b = 'z', tags = '{{q}}', doc = '[]', n = null where id > 1")
    assert fix(target, items, tmp_path) == (0, 2, 0)


def test_a_dataset_gives_its_tagged_key(postgres, name, target, tmp_path):
    rows = pa.table({"Code": ["a", "b"], "grid": [[[1], [2]], None]})
    tag = {"type": "tag", "primary_key": ["Code"]}
    ingest(source=rows, steps=[tag], sink={"type": "avro", "path": tmp_path / "set"})
    execute(postgres, f"create table {name} (code text, grid jsonb); insert into {name} values ('a', '1')")
    assert fix(tmp_path / "set", target, tmp_path / "out") == (1, 1, 0)


def test_the_job_that_a_reconciliation_saves_repairs_its_table(postgres, name, tmp_path, monkeypatch):
    with closing(sqlite3.connect(tmp_path / "old.db")) as database:
        database.executescript(
            """create table t (a integer, b text, paid boolean, at datetime, data blob, primary key (a, b));
            insert into t values (1, 'x', 1, '2024-01-02 03:04:05', x'00ff'), (1, 'y', 0, null, null)"""
        )
    execute(postgres, f"create schema {name}")
    execute(postgres, f"create table {name}.t (a int, b text, paid bool, at timestamp, data bytea, primary key (a, b))")
    execute(postgres, f"insert into {name}.t (a, b) values (1, 'x'), (2, 'x')")
    monkeypatch.setenv("PGPASSWORD", psycopg.conninfo.conninfo_to_dict(postgres)["password"])
    right = {"type": "sql", "url": f"postgresql://postgres@{postgres.rpartition('@')[2]}", "schema": name}
    sides = f"sqlite:///{tmp_path}/old.db", right
    rules = [{"path": "paid", "as": "boolean"}]
    assert not reconcile(*sides, rules=rules, out=tmp_path / "out").passed
    [job] = tmp_path.glob("out/tables/*/job.yaml")
    done = run_command("repair", "--job", job, "--out", tmp_path / "fix", "--apply", "--delete", "--json")
    counts = {"inserted": 1, "updated": 1, "deleted": 1, "skipped": 0, "remaining": 0}
    assert (done.returncode, json.loads(done.stdout)) == (0, {"format": 1, "applied": True} | counts)
    assert reconcile(*sides, rules=rules).passed


def test_a_writer_that_commits_while_the_repair_waits_wins(postgres, name, target, tmp_path):
    execute(postgres, f"create table {name} (id int primary key, v text); insert into {name} values (1, 'old')")
    waiting = "select from pg_stat_activity where wait_event_type = 'Lock' and query like %s"
    with psycopg.connect(postgres) as writer, psycopg.connect(postgres, autocommit=True) as watcher:
        writer.execute(f"insert into {name} values (2, 'theirs')")
        ended = threading.Event()

        def commit_once_blocking():
            while not ended.wait(0.02) and not watcher.execute(waiting, [f"%{name}%"]).rowcount:
                pass
            writer.commit()

        thread = threading.Thread(target=commit_once_blocking)
        thread.start()
        try:
            result = repair(pa.table({"id": [1, 2], "v": ["a", "b"]}), target, out=tmp_path, apply=True)
        finally:
            ended.set()
            thread.join()
    assert (result.inserted, result.updated, result.skipped, result.remaining) == (0, 1, 1, 1)
    assert compare(pa.table({"id": [1, 2], "v": ["a", "theirs"]}), target).matches


def test_spark_reads_the_rows(engine, postgres, moto, name, target, tmp_path):
    items = create_table(moto, f"repair_{name}", [{"id": 1, "v": "old"}]) | {"segments": 1}
    execute(postgres, f"create table {name} (id int primary key, v text); insert into {name} values (1, 'a'), (2, 'b')")
    assert fix(target, items, tmp_path, engine=engine) == (1, 1, 0)
