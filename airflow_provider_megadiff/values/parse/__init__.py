"""The one reader of text as numbers, booleans, times and other typed values.

Casts, derived fields, windows and comparisons all go through `TextReader`, so they cannot disagree about what a text
means. `parse_scalars` is the stricter layer below it, for text that a program wrote. Both give null where a text does
not fit, and the caller must turn that into an error or a difference.
"""

from airflow_provider_megadiff.values.parse.numbers import JSON_NUMBER, number_texts
from airflow_provider_megadiff.values.parse.reader import TextReader
from airflow_provider_megadiff.values.parse.scalars import parse_scalars
from airflow_provider_megadiff.values.uuids import UUID

__all__ = ["JSON_NUMBER", "UUID", "TextReader", "number_texts", "parse_scalars"]
