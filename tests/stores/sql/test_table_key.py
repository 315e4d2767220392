"""The primary key of a table follows its columns through a source's settings and steps."""

import sqlite3
from contextlib import closing

import pytest

from airflow_provider_megadiff.jobs.inputs import apply_steps, survey_input
from airflow_provider_megadiff.jobs.session import start
from airflow_provider_megadiff.spec.access import no_connections
from airflow_provider_megadiff.spec.job import Job
from airflow_provider_megadiff.spec.registry import parse_source


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"rename": {"line no": "line"}}, ("line", "id")),
        ({"steps": [{"type": "cleanse"}]}, ("line_no", "id")),
        ({"steps": [{"type": "batch", "into": "rows", "size": 2}]}, ()),
        ({"table": None, "query": "SELECT * FROM t"}, ()),
    ],
)
def test_the_key_follows_its_columns(tmp_path, settings, key):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.execute('CREATE TABLE t (id INT, "line no" INT, PRIMARY KEY ("line no", id))')
    source = parse_source({"type": "sql", "url": f"sqlite:///{tmp_path}/shop.db", "table": "t"} | settings)
    with start(Job(), no_connections, None) as run:
        opened = apply_steps(run, survey_input(run, source, *run.plan(source)), protect_only=False)
        assert (opened.stream.schema.table_key, opened.stream.schema.primary_key) == (key, ())
