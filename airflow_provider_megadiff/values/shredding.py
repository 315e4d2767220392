"""Shredding: store a document column as ordinary records, lists and scalars, and restore exactly the same text."""

from dataclasses import dataclass

import pyarrow as pa

from airflow_provider_megadiff.values.json.from_arrow import render, render_nested
from airflow_provider_megadiff.values.parse.nested import from_texts
from airflow_provider_megadiff.values.paths import Path


@dataclass(frozen=True)
class Shredding:
    """A type that holds every value of a document column. Where it is JSON, the value stays canonical text."""

    type: pa.DataType
    optional: frozenset[Path] = frozenset()
    """The struct fields in which a null stands for an absent member."""

    def shred(self, texts: pa.Array) -> pa.Array:
        """Convert canonical text to typed values. The type must be known to hold them all."""
        values, _ = from_texts(texts, self.type, pa.Array.cast)
        return values

    def unshred(self, values: pa.Array) -> pa.Array:
        """Convert typed values back to canonical text."""
        return self._render(values, ())

    def _render(self, values: pa.Array, path: Path) -> pa.Array:
        if isinstance(values.type, pa.JsonType):
            return values.storage
        if pa.types.is_nested(values.type):
            return render_nested(values, lambda segment, members: self._render_members(members, (*path, segment)))
        return render(values)

    def _render_members(self, values: pa.Array, path: Path) -> pa.Array:
        texts = self._render(values, path)
        return texts if path in self.optional else texts.fill_null("null")
