"""Moved to `values.parse`."""

from airflow_provider_megadiff.values.parse.dates import read_moment
from airflow_provider_megadiff.values.parse.numbers import number_readings, read_number

__all__ = ["number_readings", "read_moment", "read_number"]
