"""The jobs that users run: compare, ingest, compact and show."""
