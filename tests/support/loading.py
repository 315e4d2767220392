"""A schema of its own in PostgreSQL, for a test to load tables into."""

import pyarrow as pa

from airflow_provider_megadiff import compare, ingest
from tests.support.postgres import execute

TAG = {"type": "tag", "primary_key": "id"}
VERSIONED = TAG | {"delta": "version"}


class Warehouse:
    """Runs statements and loads in one schema. The table is `t` unless a test names another."""

    def __init__(self, server_url, schema):
        execute(server_url, f"CREATE SCHEMA {schema}")
        self.schema = schema
        self.url = f"{server_url}?options=-csearch_path%3D{schema}"

    def run(self, statements, parameters=None):
        return execute(f"{self.url}%20-cdatestyle%3DISO", statements, parameters)

    def sink(self, table="t", **settings):
        return {"type": "postgres", "url": self.url, "table": table} | settings

    def load(self, source, *steps, table="t", job=None, **settings):
        """Load a source, or a dict of columns."""
        source = pa.table(source) if isinstance(source, dict) and "type" not in source else source
        return ingest(source=source, steps=steps, sink=self.sink(table, **settings), **(job or {}))

    def rows(self, table="t"):
        return self.run(f"SELECT * FROM {table} ORDER BY 1")

    def types(self, table="t"):
        query = """SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
            WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum"""
        return dict(self.run(query, [table]))

    def staging_tables(self):
        query = "SELECT tablename FROM pg_tables WHERE schemaname = %s AND starts_with(tablename, '_megadiff')"
        return [name for (name,) in self.run(query, [self.schema])]

    def assert_match(self, source, table="t", **settings):
        result = compare(source, self.sink(table), **settings)
        assert result.summary.verdict == "match", result.summary
