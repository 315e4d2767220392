"""Executors digest and fetch in the snapshot that the driver holds."""

import pytest

from airflow_provider_megadiff import compare
from tests.support.postgres import execute, postgres_server


@pytest.fixture(scope="module")
def url(needs_server):
    with postgres_server() as url:
        yield url


@pytest.mark.parametrize("changed", [0, 2])
def test_digests_work_on_spark(engine, url, changed):
    rows = "SELECT id, (id + (id <= {})::int)::numeric AS price FROM generate_series(1, 500) id"
    names = [f"spark_digest_{changed}_{side}" for side in ("left", "right")]
    for name, count in zip(names, (0, changed), strict=True):
        execute(url, f"CREATE TABLE {name} AS {rows.format(count)}")
    sides = [{"type": "postgres", "url": url, "table": name} for name in names]
    summary = compare(*sides, keys=["id"], method="digest", engine=engine).summary
    assert (summary.method, summary.equal, summary.changed) == ("digest", 500 - changed, changed)
    assert summary.digest.differing_buckets <= changed
