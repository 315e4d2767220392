"""Moved to `values.parse`."""

from airflow_provider_megadiff.values.parse import JSON_NUMBER, UUID, number_texts, parse_scalars

__all__ = ["JSON_NUMBER", "UUID", "number_texts", "parse_scalars"]
