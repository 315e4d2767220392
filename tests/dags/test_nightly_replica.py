"""The nightly load stays right, though rows arrive late and are deleted."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.airflow import database, examples, run_dag
from tests.support.postgres import execute

pytestmark = [pytest.mark.xdist_group("airflow"), pytest.mark.usefixtures("work")]


def test_late_and_deleted_rows_are_repaired_and_the_whole_table_is_proved(postgres, monkeypatch):
    database()
    execute(postgres, "create database nightly")
    url = f"{postgres.rpartition('/')[0]}/nightly"
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", url.replace("postgresql:", "postgres:"))
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)

    def add(key, days_ago):
        execute(url, "insert into customers values (%s, 'new', %s)", [key, today - timedelta(days_ago, hours=-1)])

    def run_night(days_ago):
        outcome = run_dag(examples()["nightly_replica"], logical_date=today - timedelta(days_ago))
        assert set(outcome.states.values()) == {"success"}
        repaired = outcome.xcom("repair")
        return repaired["inserted"], repaired["updated"], repaired["deleted"], outcome.xcom("prove")["equal"]

    execute(url, "create schema shop; create table customers (id int primary key, name text, updated_at timestamptz)")
    for key in (1, 2, 3):
        add(key, 3)
    assert run_night(2) == (0, 0, 0, 3)
    add(4, 2)
    add(5, 3)  # late
    execute(url, "delete from customers where id = 1; update customers set name = 'no new time' where id = 2")
    assert run_night(1) == (1, 1, 1, 4)
    assert execute(url, "select id from shop.customers_copy order by id") == [(2,), (3,), (4,), (5,)]
