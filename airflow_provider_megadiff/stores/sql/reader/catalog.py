"""Build a catalog from the rows of a database's own, in the same way for every dialect."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import TypeAlias

from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.stores.catalog import ForeignKey, TableInfo
from airflow_provider_megadiff.stores.sql.reader.names import quote_name
from airflow_provider_megadiff.values.schema import find_name

TableId: TypeAlias = tuple[str, str]
"""A table's schema and name. The schema is empty in a database that has none."""

_NEEDS_NO_QUOTES = re.compile(r"\w+")


class CatalogBuilder:
    """Collects tables and their structure. What is said about a table that was not added is dropped.

    Args:
        default_schema: The schema whose tables have bare names.

    Attributes:
        tables: The tables so far.
    """

    def __init__(self, default_schema: str) -> None:
        self.tables: dict[TableId, TableInfo] = {}
        self._default_schema = default_schema

    def add_table(self, table: TableId, *, is_view: bool) -> None:
        """Add a table that has no keys so far. A view cannot have any."""
        info = TableInfo(self._build_name(table), {"table": _join(table)}, is_view, nullable={})
        if not is_view:
            info.primary_key, info.unique_keys, info.foreign_keys = (), [], []
        self.tables[table] = info

    def add_column(self, table: TableId, name: str, *, is_nullable: bool) -> None:
        """Add a column to a table."""
        info = self.tables.get(table)
        if info and info.nullable is not None:
            info.nullable[name] = is_nullable

    def add_key(self, table: TableId, columns: Sequence[str], *, is_primary: bool) -> None:
        """Add a primary or unique key."""
        info = self.tables.get(table)
        if info is None or info.unique_keys is None:
            return
        if is_primary:
            info.primary_key = tuple(columns)
        else:
            info.unique_keys.append(tuple(columns))

    def add_foreign_key(self, table: TableId, columns: Sequence[str], target: TableId, referred: Sequence[str]) -> None:
        """Add a foreign key."""
        info = self.tables.get(table)
        if info and info.foreign_keys is not None:
            info.foreign_keys.append(ForeignKey(tuple(columns), self._build_name(target), tuple(referred)))

    def _build_name(self, table: TableId) -> str:
        return table[1] if table[0] == self._default_schema else ".".join(table)

    def finish(self) -> list[TableInfo]:
        """Return the tables. Where a dot gives two the same name, both are named as their sources name them."""
        uses = Counter(info.name for info in self.tables.values())
        for info in self.tables.values():
            if uses[info.name] > 1:
                info.name = info.settings["table"]
        return list(self.tables.values())


def _join(table: TableId) -> str:
    """Write a table's name as a source's `table` takes it."""
    return ".".join(part if _NEEDS_NO_QUOTES.fullmatch(part) else quote_name(part) for part in table if part)


def find_schema(wanted: str, schemas: Iterable[str], label: str) -> str:
    """Find a schema by its exact name, or else in any letter case."""
    names = list(schemas)
    found = find_name(wanted, names)
    if found is None:
        raise JobError(f"{label}: there is no schema {wanted!r} that this login can see. {suggest(wanted, names)}")
    return found


def group_columns(rows: Iterable[Sequence[str]], width: int) -> Iterable[tuple[Sequence[str], list[tuple[str, ...]]]]:
    """Group consecutive rows by their first cells, which name a key, and give the other cells column by column."""
    for key, members in groupby(rows, lambda row: row[:width]):
        yield key, list(zip(*(row[width:] for row in members), strict=True))


def build_catalog_label(system: str, address: str, schema: str | None) -> str:
    """Name a side for reports."""
    return f"{system} {address}" + (f", schema {schema}" if schema else "")
