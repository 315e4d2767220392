"""An SQL source selects only the columns that a job needs, and counts at the server."""

import pytest

from airflow_provider_megadiff.spec.access import no_connections
from airflow_provider_megadiff.spec.registry import parse_source
from airflow_provider_megadiff.stores.base import ScanRequest
from airflow_provider_megadiff.stores.registry import open_source
from tests.support.jdbc import through_driver
from tests.support.reading import WITH_SERVERS, fetched, texts_of

pytestmark = WITH_SERVERS

QUERY = "SELECT n id, n % 3 part, 1 / (n - 2) fails_on_a_row FROM generate_series(1, 3) n"


@pytest.mark.parametrize("is_native", [True, False])
def test_an_unneeded_column_is_not_selected(postgres, is_native):
    database = {"type": "postgres", "url": postgres} if is_native else through_driver(postgres)
    source = parse_source(database | {"query": QUERY, "partition_column": "part", "partitions": 2})
    with open_source(source, no_connections, ScanRequest(columns=frozenset({"id"}))) as opened:
        assert opened.schema.names == ["id", "part", "fails_on_a_row"]
        assert texts_of(opened) == [{"id": "3"}, {"id": "1"}, {"id": "2"}]
        assert fetched(opened, id=["2"]) == [{"id": "2"}]
        assert opened.count() == 3
