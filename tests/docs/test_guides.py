"""The tutorial, the guides and the messages in the page on troubleshooting."""

import re
import runpy
from pathlib import Path

import pytest

from tests.support.airflow import run_dag
from tests.support.cli import run_command
from tests.support.docs import ROOT, blocks
from tests.support.postgres import execute
from tests.support.transcripts import read_job_files, run_transcripts

FILES = {
    "orders.csv": b"id,amount\n1,9.50\n2,n/a\n",
    "empty.csv": b"id,amount\n",
    "other.csv": b"a,b\n1,2\n",
    "cut.csv": b'id,amount\n1,"2\n',
    "old.xls": b"\xd0\xcf\x11\xe0",
    "latin.csv": b"id,name\n1,caf\xe9\n",
    "number.jsonl": b'{"id": 7, "a": 1}\n',
    "text.jsonl": b'{"id": "7", "a": 1}\n',
    "cast.yaml": b"source: orders.csv\nsteps: [{type: cast, columns: {amount: double}}]\nsink: {type: avro, path: out}",
    "load.yaml": b'source: orders.csv\nsink: {type: postgres, conn_id: warehouse, table: "{{table}}"}',
    "repair.yaml": b"left: orders.csv\nright: {type: postgres, conn_id: warehouse, table: filled}",
}
MISTAKES = [
    ["compare", "orders.csv", "missing.csv"],
    ["ingest", "load.yaml"],
    ["compare", "orders.csv", '{"type": "sql", "conn_id": "missing", "table": "t"}'],
    ["show", '{"type": "sql", "conn_id": "warehouse", "table": "missing"}'],
    ["compare", "sqlite:///old.db", "sqlite:///new.db"],
    ["show", '{"path": "orders.xlsx", "sheet": "Orders"}'],
    ["show", "old.xls"],
    ["compare", "orders.csv", "latin.csv"],
    ["compare", "orders.csv", "cut.csv"],
    ["ingest", "cast.yaml"],
    ["compare", "empty.csv", "empty.csv"],
    ["compare", "orders.csv", "other.csv", "--key", "id"],
    ["compare", "orders.csv", "other.csv"],
    ["compare", "orders.csv", "orders.csv", "--rule", "{path: amount, tolerance: 1}"],
    ["compare", "number.jsonl", "text.jsonl", "--key", "id"],
    ["ingest", "load.yaml", "--var", "table=filled"],
    ["ingest", "load.yaml", "--var", "table=narrow"],
    ["ingest", "load.yaml", "--var", "table=child"],
    ["repair", "--job", "repair.yaml", "--out", "out"],
]
"""A command for each message of the page on troubleshooting, in its order."""


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    (tmp_path / "dags").symlink_to(ROOT / "dags")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def database(postgres, name, monkeypatch):
    execute(postgres, f"CREATE DATABASE {name}")
    url = f"{postgres.rpartition('/')[0]}/{name}"
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", url)
    return url


def follow(page):
    """Save a page's job files and run its commands. Return their exit statuses."""
    for name, text in read_job_files(page).items():
        Path(name).write_text(text)
    return run_transcripts(page, psql=lambda url, _, statement: execute(url, statement))


def test_the_tutorial():
    assert follow("docs/tutorial.md") == [0, 0, 0, 1, 1]
    assert Path("out/diff/report.html").exists()


@pytest.mark.xdist_group("airflow")
def test_the_tutorials_dag(work, tmp_path):
    Path("customers.yaml").write_text(read_job_files("docs/tutorial.md")["customers.yaml"])
    (file := tmp_path / "customers.py").write_text(*blocks("docs/tutorial.md", "python"))
    outcome = run_dag(runpy.run_path(str(file))["load"].dag)
    assert outcome.states == {"load": "success", "prove": "success"}


def test_load_and_prove_and_then_a_nightly_load(database):
    assert follow("docs/load-and-prove.md") == [0, 0, 1]
    assert follow("docs/nightly-loads.md") == [0, 0, 0, 0]
    changed = "SELECT id, city FROM customers_copy WHERE id IN (502, 503, 600) ORDER BY id"
    assert execute(database, changed) == [(502, "Oslo"), (600, None)]


def test_why_rows_differ():
    assert run_transcripts("docs/why-rows-differ.md") == [1, 0]
    exec(*blocks("docs/why-rows-differ.md", "python"), {})


def test_each_message_to_look_up_is_one_that_megadiff_gives(database):
    for name, content in FILES.items():
        Path(name).write_bytes(content)
    execute(
        database,
        """CREATE TABLE filled AS SELECT '1' AS id, '9' AS amount; CREATE TABLE narrow (id text PRIMARY KEY);
        CREATE TABLE child (id text REFERENCES narrow, amount text)""",
    )
    messages = re.findall(r"^\| `([^`]+)` \|", (ROOT / "docs/troubleshooting.md").read_text(), re.MULTILINE)
    printed = [done.stdout + done.stderr for done in (run_command(*words) for words in MISTAKES)]
    assert [(message, text) for message, text in zip(messages, printed, strict=True) if message not in text] == []
