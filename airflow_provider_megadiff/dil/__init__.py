"""Translate LinkedIn DIL's `.pull` files to native ingest jobs. No row passes through this package."""

from airflow_provider_megadiff.dil.job import as_yaml, translate

__all__ = ["as_yaml", "translate"]
