"""The SQL expressions of `filter` and `derive`, which DuckDB evaluates on one row at a time."""
