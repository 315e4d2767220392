"""Find the causes that recur across the tables of a reconciliation, since one fix may then clear many."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from airflow_provider_megadiff.diff.evidence import Evidence
from airflow_provider_megadiff.report.hints.advice import advise
from airflow_provider_megadiff.spec.reconcile_summary import ReconcileSummary, StructureDifference, TableResult
from airflow_provider_megadiff.spec.summary import SIDES, Summary

_PATHS_PER_TABLE = 10


class Cause(NamedTuple):
    """A sentence, and the names of the tables that it is true of."""

    text: str
    tables: list[str]


def list_hints(summary: Summary, evidence: Evidence) -> list[str]:
    """List the likely causes for the paths of one comparison that differ most. They may quote data."""
    advice = (advise(count, evidence) for count in summary.paths[:_PATHS_PER_TABLE])
    return list(dict.fromkeys(hint.text for own in advice for hint in own.hints))


def find_recurring_causes(summary: ReconcileSummary, hints: Mapping[str, list[str]]) -> list[Cause]:
    """List what is true of several tables, starting with what affects the most failures."""
    tables: dict[str, list[str]] = {}
    for table in summary.tables:
        for text in dict.fromkeys([*hints.get(table.name, ()), *_list_causes(table)]):
            tables.setdefault(text, []).append(table.name)
    failed = {table.name for table in summary.tables if table.failed}
    recurring = [Cause(text, names) for text, names in tables.items() if len(names) > 1]
    return sorted(recurring, key=lambda cause: (-len(failed.intersection(cause.tables)), -len(cause.tables)))


def _list_causes(table: TableResult) -> Iterator[str]:
    if table.error:  # without the place, which comes first, and the table's own name
        yield f"Error: {table.error.split(': ', 1)[-1].replace(f' {table.name}.', ' ….')}"
    yield from map(_describe_structure, table.structure)
    if summary := table.summary:
        yield from (f"The column {name} differs." for name in list(summary.column_changes)[:_PATHS_PER_TABLE])
        for side, other in zip(SIDES, reversed(SIDES), strict=True):
            yield from (f"The {other} lacks the column {name}." for name in getattr(summary, f"columns_{side}_only"))
            if getattr(summary, f"{side}_only") and not getattr(summary, f"{other}_rows"):
                yield f"The {other} table is empty."
            elif getattr(summary, f"{side}_only") and not getattr(summary, f"{other}_only"):
                yield f"The {other} lacks rows."


def _describe_structure(difference: StructureDifference) -> str:
    has, lacks = ("left", "right") if difference.left else ("right", "left")
    match difference.kind:
        case "sequence":
            return f"A sequence on the {has} is behind its column, so an insert can repeat a value."
        case "nullability":
            return f"A column is {difference.left} on the left, and {difference.right} on the right."
        case "primary_key" if difference.left and difference.right:
            return "The primary keys differ."
    return f"The {lacks} lacks a {difference.kind.replace('_', ' ')}."
