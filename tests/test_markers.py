"""A test cannot use a server without its marker, and our warnings fail a test."""

import pytest

from airflow_provider_megadiff import all_strings
from airflow_provider_megadiff.stores.sql.jdbc.jvm import java
from tests.support.aws import moto_server
from tests.support.postgres import postgres_server


@pytest.mark.parametrize("server", [moto_server, postgres_server])
def test_an_unmarked_test_cannot_start_a_server(server):
    with pytest.raises(pytest.fail.Exception, match="needs_server"), server():
        pass


def test_an_unmarked_test_cannot_use_java():
    with pytest.raises(pytest.fail.Exception, match="needs_server"):
        java("java.lang.System")


def test_a_servers_fixture_marks_its_test(request, moto):
    assert request.node.get_closest_marker("server")


def test_our_warnings_are_errors(jsonl):
    with pytest.raises(UserWarning, match="No row has the field"):
        all_strings(jsonl("rows", [{"id": 1}]), fields=["id", "absent"])
