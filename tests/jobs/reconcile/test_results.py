"""What a reconciliation leaves behind, and how a later run treats that."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

import airflow_provider_megadiff as md
from airflow_provider_megadiff.jobs.reconcile.folder import name_folders
from airflow_provider_megadiff.jobs.reconcile.job_file import build_job_file
from airflow_provider_megadiff.spec.yaml_text import parse_yaml
from tests.support.cli import run_command
from tests.support.reconcile import make_shops, run_sqlite

CHANGE = "UPDATE orders SET total = 0 WHERE id = 2;"
BROKEN = "CREATE TABLE broken (v TEXT); INSERT INTO broken VALUES (CAST(x'ff' AS TEXT));"


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("left", "right", "status"), [("", "", 0), ("", CHANGE, 1), (BROKEN, BROKEN + CHANGE, 2)])
def test_the_command_prints_and_saves_one_summary(tmp_path, left, right, status):
    done = run_command("reconcile", *make_shops(tmp_path, left, right), "--out", "out", "--json")
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["format"], summary["passed"]) == (status, 1, status == 0)
    assert summary == json.loads(Path("out/summary.json").read_text())
    assert next(table for table in summary["tables"] if table["name"] == "log")["summary"]["equal"] == 3
    assert "match   customers" in done.stderr
    assert 'href="tables/orders/report.html"' in Path("out/report.html").read_text()


def test_each_table_has_a_job_that_runs_from_any_folder(tmp_path, monkeypatch):
    make_shops(tmp_path, right=f"{CHANGE} ALTER TABLE orders RENAME TO sales; UPDATE customers SET seen = ''")
    Path("job.yaml").write_text(
        "left: sqlite:///old.db\nright: {type: sql, url: 'sqlite:///new.db'}\nignore: [seen]\nout: out\n"
        "tables: {orders: {right: {table: sales}, rules: [{path: total, tolerance: 0.10}]}}"
    )
    assert run_command("reconcile", "--job", "job.yaml").returncode == 1
    monkeypatch.chdir("out/tables")
    again = json.loads(run_command("compare", "--job", "orders/job.yaml", "--json").stdout)
    assert (again["keys"], again["changed"], again["equal"]) == (["id"], 1, 2)
    assert run_command("compare", "--job", "customers/job.yaml").returncode == 0
    assert list(Path("orders/changes").glob("*.parquet"))


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ({"url": "postgresql://ann:s3cret@db/shop"}, {"url": "postgresql://ann@db/shop"}),
        ({"url": "mysql://ann:s3cret@db/shop"}, {"url": "mysql://ann@db/shop", "password": "{{left_password}}"}),
        ({"url": "postgresql://db/shop?password=s3cret"}, {"url": "{{left_url}}"}),
        ({"url": "postgresql://ann:x@s3cret@db/shop"}, {"url": "{{left_url}}"}),
        ({"url": "jdbc:oracle:thin:ann/s3cret@db"}, {"url": "{{left_url}}"}),
        ({"url": "mysql://db/shop", "password": "s3cret"}, {"url": "mysql://db/shop", "password": "{{left_password}}"}),
        ({"conn_id": "db", "partition_column": "from-a-variable"}, {"conn_id": "db", "partition_column": "{{token}}"}),
    ],
)
def test_a_table_job_holds_no_secret(given, written):
    job = md.CompareJob(left={"type": "sql", "table": "t", **given}, right="https://host/t.csv?sig=s3cret")
    text = build_job_file(job, {"token": "from-a-variable"}).text
    assert "s3cret" not in text
    assert parse_yaml(text, "job")["left"] == {"type": "sql", "table": "t", **written}


def test_a_job_pairs_files_by_their_paths():
    for file in ("old/inventory.csv", "new/stock.csv"):
        Path(file).parent.mkdir()
        Path(file).write_text("id\n1\n")
    Path("job.yaml").write_text("{left: old, right: new, tables: {inventory: {right: {path: ./new/stock.csv}}}}")
    assert run_command("reconcile", "--job", "job.yaml").stdout.startswith("MATCH  The one table matches")


def test_any_name_gets_a_safe_folder_of_its_own():
    names = ["orders", "Orders", "..", ".", "../x", "a/b", "a%2Fb", "é" * 300, "é" * 301, "a b", "", "a::b", "~"]
    folders = name_folders(names)
    assert len({folder.casefold() for folder in folders.values()}) == len(names)
    assert all(re.fullmatch(r"[\w%-][\w%.~-]*", folder, re.ASCII) and len(folder) < 255 for folder in folders.values())
    assert (folders["orders"], folders["a/b"]) == ("orders", "a%2Fb")


def list_resumed(result):
    return [name for name, table in result.tables.items() if table.resumed]


def test_resume_redoes_only_what_did_not_finish_under_the_same_settings(tmp_path):
    sides = make_shops(tmp_path, BROKEN, BROKEN + CHANGE)
    first = md.reconcile(*sides, out="out")
    for name in ("old.db", "new.db"):
        run_sqlite(tmp_path / name, "DELETE FROM broken")
    Path("out/tables/unused/checkpoint.json").write_text('{"format": 1, "finger')
    second = md.reconcile(*sides, out="out", resume=True, tables={"log": {"ignore": "size"}})
    assert list_resumed(second) == ["customers", "orders"]
    assert (second.tables["broken"].state, second.tables["orders"].state) == ("match", "differ")
    assert second.tables["orders"].checked_at == first.tables["orders"].checked_at
    assert list_resumed(md.reconcile(sides[0], sides[0], out="out", resume=True)) == []


def test_a_stopped_run_leaves_no_verdict_and_nothing_older_to_resume(tmp_path):
    sides, monitor = make_shops(tmp_path), md.Monitor()
    md.reconcile(*sides, out="out", junit="junit.xml")
    Path("out/tables/unused/undo.json").write_text("the user's")
    run_sqlite(tmp_path / "new.db", "INSERT INTO unused VALUES (1)")
    with pytest.raises(md.CancelledError):
        md.reconcile(
            *sides, out="out", junit="junit.xml", max_tables=1, monitor=monitor, on_table=lambda *_: monitor.cancel()
        )
    assert not any(Path(name).exists() for name in ("out/summary.json", "out/report.html", "junit.xml"))
    resumed = md.reconcile(*sides, out="out", resume=True)
    assert (resumed.tables["customers"].resumed, resumed.tables["unused"].state) == (True, "differ")
    assert Path("out/tables/unused/undo.json").exists()


@pytest.mark.parametrize("mistake", [["--max-tables", "0"], ["--no-such-option"], ["--job", "missing.yaml"]])
def test_a_wrong_command_leaves_no_earlier_verdict(tmp_path, mistake):
    command = ["reconcile", *make_shops(tmp_path), "--out", "out", "--junit", "junit.xml"]
    assert run_command(*command).returncode == 0
    assert run_command(*command, *mistake).returncode == 2
    assert not any(Path(name).exists() for name in ("out/summary.json", "out/report.html", "junit.xml"))


def test_the_folder_of_a_table_that_is_no_longer_compared_goes(tmp_path):
    sides = make_shops(tmp_path)
    md.reconcile(*sides, out="out")
    md.reconcile(*sides, out="out", resume=True, exclude="log")
    assert sorted(folder.name for folder in Path("out/tables").iterdir()) == ["customers", "orders", "unused"]


def test_junit_has_a_case_for_each_table(tmp_path):
    sides = make_shops(tmp_path, BROKEN + 'CREATE TABLE "<a>\x01" (id);', BROKEN + CHANGE)
    md.reconcile(*sides, exclude="log", junit="junit.xml")
    suite = ElementTree.parse("junit.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["6", "2", "1", "1"]
    assert suite.find("testcase[@name='orders']/failure").get("message") == "1 of 3 rows differs"
    assert suite.find("testcase[@name='<a><U+0001>']/failure").get("type") == "left_only"
    md.reconcile(*sides, exclude="*", junit="junit.xml")
    assert ElementTree.parse("junit.xml").find("testsuite").get("failures") == "1"
