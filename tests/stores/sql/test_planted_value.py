"""A database's own message can quote a row, so a job with a protected field withholds it."""

import pytest

from airflow_provider_megadiff import MegadiffError, all_strings
from tests.support.leaks import NAME, PLANTED, describe


@pytest.mark.parametrize("settings", [{}, {"partition_column": "id", "partitions": 2}])
def test_a_query_that_fails_on_a_row_quotes_nothing(postgres, settings):
    query = f"SELECT name::integer AS id, name FROM unnest(ARRAY['1', reverse('{NAME[::-1]}')]) AS name"
    with pytest.raises(MegadiffError) as raised:
        all_strings({"type": "postgres", "url": postgres, "query": query, "protect": ["name"], **settings})
    assert "SQLSTATE 22P02" in str(raised.value) or "<withheld>" in str(raised.value)
    assert PLANTED not in describe(raised.value)
