"""Pair the tables of two catalogs."""

import glob
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from airflow_provider_megadiff.errors import suggest
from airflow_provider_megadiff.spec.base import absolute
from airflow_provider_megadiff.spec.reconcile import ReconcileJob, TableSet, matches_any
from airflow_provider_megadiff.spec.summary import SIDES, Side
from airflow_provider_megadiff.stores.catalog import Catalog, TableInfo
from airflow_provider_megadiff.values.schema import find_name

HIDDEN_TABLES = "(hidden on the {side})"
"""The name that stands for the tables which a login may not be able to see."""


@dataclass(frozen=True)
class Pair:
    """One line of the result.

    Attributes:
        name: The left table's name, or else the right's.
        tables: The table of each side that has one.
        settings: What the job says about this table.
        error: Why there is nothing to compare.
    """

    name: str
    tables: Mapping[Side, TableInfo]
    settings: Mapping[str, Any] = field(default_factory=dict)
    error: str | None = None


def pair_tables(job: ReconcileJob, catalogs: Mapping[Side, Catalog]) -> list[Pair]:
    """Pair tables as the job says, then by name, and then regardless of case. The pairs are sorted by name.

    A name in the job that no side has gets a pair with an error, since its table may be lost or hidden.
    """
    listed = {side: {table.name: table for table in catalogs[side].tables} for side in SIDES}
    free = {side: dict(listed[side]) for side in SIDES}
    pairs = _pair_named(job, listed, free)
    partners = _find_partners(free["left"], free["right"])
    for name, table in free["left"].items():
        partner = free["right"].pop(partners[name]) if name in partners else None
        pairs.append(Pair(name, {"left": table, "right": partner} if partner else {"left": table}))
    taken = {pair.name for pair in pairs}
    for name, table in free["right"].items():
        pairs.append(Pair(f"{name} (right)" if name in taken else name, {"right": table}))
    pairs = [pair for pair in pairs if not _is_unasked_view(job, pair)]
    pairs += _list_doubts(job, catalogs, [pair.name for pair in pairs])
    return sorted(pairs, key=lambda pair: (pair.name.casefold(), pair.name))


def _pair_named(
    job: ReconcileJob, listed: Mapping[Side, Mapping[str, TableInfo]], free: Mapping[Side, dict[str, TableInfo]]
) -> list[Pair]:
    """Pair the tables that the job has settings for, and take them out of `free`."""
    found: dict[str, dict[Side, TableInfo]] = {name: {} for name in job.tables}
    for side in SIDES:
        tables: TableSet = getattr(job, side)
        for name, settings in job.tables.items():
            if tables.names_table(settings[side]):
                found[name][side] = table = _find_target(tables, listed[side], name, settings[side])
                if table is listed[side].get(table.name):
                    free[side].pop(table.name, None)
                elif replaced := _look_up(name, listed[side]):  # as by a query
                    free[side].pop(replaced.name, None)
        for name in sorted(job.tables, key=lambda name: name not in free[side]):
            if side not in found[name] and (own := _look_up(name, free[side])):
                found[name][side] = free[side].pop(own.name)
    pairs = []
    for name, own_tables in found.items():
        left = own_tables.get("left")
        error = None if own_tables else _describe_missing(name, "tables", [*listed["left"], *listed["right"]])
        is_respelled = left is not None and left.name.casefold() == name.casefold() and left.name not in job.tables
        pairs.append(Pair(left.name if left and is_respelled else name, own_tables, job.tables[name], error))
    return pairs


def _look_up(name: str, tables: Mapping[str, TableInfo]) -> TableInfo | None:
    return tables.get(name) or tables.get(find_name(name, tables) or name)


def _find_target(
    tables: TableSet, listed: Mapping[str, TableInfo], name: str, settings: Mapping[str, Any]
) -> TableInfo:
    """Find the table that settings name, by its name in the catalog or in a source. Any other is read as given."""
    given = {key: settings[key] for key in tables.catalog.table_settings if key in settings}
    if "type" in settings:
        return TableInfo(name, given)
    same = next((table for table in listed.values() if _normalise(table.settings) == _normalise(given)), None)
    return same or _look_up(str(settings.get("table", "")), listed) or TableInfo(name, given)


def _normalise(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: absolute(value) if name == "path" else value for name, value in settings.items()}


def _find_partners(left: Mapping[str, TableInfo], right: Mapping[str, TableInfo]) -> dict[str, str]:
    """Map left names to right ones: exactly, and then regardless of case where that is unambiguous."""
    partners = {name: name for name in left if name in right}
    groups: dict[str, tuple[list[str], list[str]]] = {}
    for index, names in enumerate((left, right)):
        for name in names.keys() - partners.keys():
            groups.setdefault(name.casefold(), ([], []))[index].append(name)
    return partners | {lefts[0]: rights[0] for lefts, rights in groups.values() if len(lefts) == len(rights) == 1}


def _is_unasked_view(job: ReconcileJob, pair: Pair) -> bool:
    is_named = bool(pair.settings) or pair.name.casefold() in map(str.casefold, job.include or ())
    return not is_named and all(table.is_view for table in pair.tables.values())


def _list_doubts(job: ReconcileJob, catalogs: Mapping[Side, Catalog], names: list[str]) -> Iterator[Pair]:
    """Yield an error for each entry of `include` that finds nothing, and for each side that may hide tables."""
    for pattern in dict.fromkeys(job.include or ()):
        if not any(matches_any(name, (pattern,)) for name in names):
            yield Pair(pattern, {}, error=_describe_missing(pattern, "include", names))
    if job.include is None or any(map(glob.has_magic, job.include)):
        for side, catalog in catalogs.items():
            if catalog.incomplete:
                yield Pair(HIDDEN_TABLES.format(side=side), {}, error=catalog.incomplete)


def _describe_missing(name: str, setting: str, known: list[str]) -> str:
    advice = suggest(name, dict.fromkeys(known))
    return f"{setting!r} names {name!r}, but neither side has such a table that its login can see. {advice}"
