"""The migration guide, from a real MariaDB to a real PostgreSQL."""

import shutil
from pathlib import Path

import pytest

from tests.support.cli import run_command
from tests.support.docs import ROOT
from tests.support.mariadb import execute_mysql
from tests.support.postgres import execute
from tests.support.transcripts import read_job_files, run_transcripts

PAGE = "docs/migrating.md"
EXAMPLE = ROOT / "examples" / "migration"


@pytest.fixture
def new_shop(mysql, postgres, name, tmp_path, monkeypatch):
    """Create both shops, work in a copy of the example, and give the new shop's URL."""
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path / "migration"))
    statements = Path("old_shop.sql").read_text("utf-8").split(";\n")[:-1]
    execute_mysql(mysql, f"CREATE DATABASE {name} CHARACTER SET utf8mb4", f"USE {name}", *statements)
    execute(postgres, f"CREATE DATABASE {name}")
    old, new = (f"{url.rpartition('/')[0]}/{name}" for url in (mysql["url"], postgres))
    execute(new, Path("new_shop.sql").read_text())
    monkeypatch.setenv("AIRFLOW_CONN_OLD_SHOP", old)
    monkeypatch.setenv("AIRFLOW_CONN_NEW_SHOP", new)
    yield new
    execute_mysql(mysql, f"DROP DATABASE {name}")


def test_the_page_shows_the_files_of_the_example():
    assert read_job_files(PAGE) == {file.name: file.read_text() for file in EXAMPLE.glob("*.yaml")}
    assert len((EXAMPLE / "signoff.yaml").read_text().splitlines()) < 20


def test_the_shop_is_loaded_damaged_repaired_and_signed_off(new_shop):
    statuses = run_transcripts(PAGE, psql=lambda *words: execute(words[-1], Path(words[-2]).read_text()))
    assert statuses == [*[0] * 12, 1, 1, 1, 0, 1, 1, *[0] * 13]

    customer = "SELECT email, is_active, preferences FROM customers WHERE id = 1"
    assert execute(new_shop, customer) == [("elodie@example.com", True, {"language": "fr", "topics": ["tea", "jam"]})]
    payment = "SELECT id::text FROM payments WHERE order_id = 1002"
    assert execute(new_shop, payment) == [("7c9e6679-7425-40de-944b-e07fc1f90ae7",)]
    assert execute(new_shop, "SELECT nextval('orders_id_seq'), count(*) FROM page_views") == [(1004, 4)]
    assert Path("repairs/orders/repair.sql").exists()

    keyless = run_command("repair", "--job", "signoff/tables/page_views/job.yaml", "--out", "repairs/page_views")
    assert "load the table again with 'mode: replace'" in keyless.stderr


def test_a_table_that_is_loaded_before_its_parent_says_so(new_shop):
    done = run_command("ingest", "load.yaml", "--var", "table=orders")
    assert done.returncode == 2
    assert "Add rows to the parent table first" in done.stderr
