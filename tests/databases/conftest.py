import itertools

import pytest

from airflow_provider_megadiff.runtime import retries
from tests.support.aws import moto_server
from tests.support.postgres import postgres_server

_numbers = itertools.count()


@pytest.fixture(scope="session")
def postgres():
    with postgres_server(timezone="America/New_York", datestyle="SQL, DMY") as url:
        yield url


@pytest.fixture(scope="session")
def moto():
    with moto_server() as endpoint:
        yield endpoint


@pytest.fixture
def name():
    """A name that no table has yet."""
    return f"table_{next(_numbers)}"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_WAIT", 0.001)
