"""Connections, as the command line looks them up."""

import json
import os
import subprocess
import sys

import pytest

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.hooks import resolve
from airflow_provider_megadiff.spec.access import SqlAccess
from tests.support.airflow import database

pytestmark = pytest.mark.xdist_group("airflow")

PROGRAM = """
import sys
from airflow_provider_megadiff.hooks import resolve
from airflow_provider_megadiff.spec.access import FileAccess, KeyringAccess, SqlAccess
from airflow_provider_megadiff.errors import JobError

print("airflow" in sys.modules)
print(resolve("in_a_variable", FileAccess).storage_options["key"])
print(resolve("in_the_database", SqlAccess).parameters["host"])
try:
    resolve("nowhere", KeyringAccess)
except JobError as error:
    print("'nowhere'" in str(error))
"""


def test_lookups_outside_a_task_leave_standard_output_alone():
    from airflow.models import Connection
    from airflow.utils.session import create_session

    database()
    with create_session() as session:
        session.add(Connection("in_the_database", "postgres", host="db.example", login="ann", password="hunter22"))
    variable = {
        "AIRFLOW_CONN_IN_A_VARIABLE": json.dumps({"conn_type": "aws", "login": "AKIA1", "password": "hunter22"})
    }
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=os.environ | variable, capture_output=True, text=True, check=False
    )
    assert done.stdout.splitlines() == ["False", "AKIA1", "db.example", "True"], done.stderr
    assert "hunter22" not in done.stderr


def test_a_malformed_extra_is_not_dropped(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", json.dumps({"conn_type": "postgres", "extra": '{"sslmode": "require",}'}))
    with pytest.raises(JobError, match="'shop' is not valid JSON"):
        resolve("shop", SqlAccess)


def test_the_hooks_are_exported():
    from airflow.sdk import BaseHook

    from airflow_provider_megadiff import hooks

    for name in ("DynamoDBScanHook", "FileHook", "JdbcReadHook", "KeyringHook"):
        assert issubclass(getattr(hooks, name), BaseHook)
    assert not hasattr(hooks, "NoSuchHook")
