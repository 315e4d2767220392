"""Find the differences of structure between two tables, which their rows cannot show."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from airflow_provider_megadiff.spec.reconcile_summary import StructureDifference, StructureKind
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.summary import SIDES, Side
from airflow_provider_megadiff.stores.catalog import ForeignKey, TableInfo

_Facts = dict[object, tuple[tuple[str, ...], str]]
"""The keys of one kind that a table has: for what identifies each, its columns and its description."""


def rename_columns(table: TableInfo, rename: Mapping[str, str]) -> TableInfo:
    """Return a table under the names that its source gives its columns."""
    folded = {old.casefold(): new for old, new in rename.items()}

    def apply(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(rename.get(name) or folded.get(name.casefold(), name) for name in names)

    return replace(
        table,
        nullable=table.nullable and dict(zip(apply(table.nullable), table.nullable.values(), strict=True)),
        primary_key=table.primary_key and apply(table.primary_key),
        unique_keys=table.unique_keys and list(map(apply, table.unique_keys)),
        foreign_keys=table.foreign_keys and [replace(key, columns=apply(key.columns)) for key in table.foreign_keys],
        lagging_sequences=list(apply(table.lagging_sequences)),
    )


@dataclass(frozen=True)
class Target:
    """A table that foreign keys may refer to: the name of its pair, and how its source renames its columns."""

    name: str
    rename: Mapping[str, str]


def compare_structure(
    tables: Mapping[Side, TableInfo], sources: Mapping[Side, Source], targets: Mapping[Side, Mapping[str, Target]]
) -> list[StructureDifference]:
    """List the differences in whatever both stores know. Names are compared regardless of case.

    Args:
        tables: The two tables, as their catalogs describe them.
        sources: Their sources. One with steps has other columns than its table, so only sequences are then checked.
        targets: The tables of each side, by their names in its catalog.
    """
    left, right = (rename_columns(tables[side], sources[side].rename) for side in SIDES)
    found = [
        StructureDifference(kind="sequence", columns=[column], **{side: "behind its column"})
        for side, table in zip(SIDES, (left, right), strict=True)
        for column in table.lagging_sequences
    ]
    if left.is_view or right.is_view or any(source.steps for source in sources.values()):
        return found
    return [*_compare_keys(left, right, targets), *_compare_nullability(left, right), *found]


def _compare_keys(
    left: TableInfo, right: TableInfo, targets: Mapping[Side, Mapping[str, Target]]
) -> Iterator[StructureDifference]:
    if None not in (left.primary_key, right.primary_key) and _fold(left.primary_key) != _fold(right.primary_key):
        first, second = (_format_columns(table.primary_key) if table.primary_key else None for table in (left, right))
        columns = list(left.primary_key or right.primary_key or ())
        yield StructureDifference(kind="primary_key", columns=columns, left=first, right=second)
    if left.unique_keys is not None and right.unique_keys is not None:
        primary = {_fold(left.primary_key), _fold(right.primary_key)}  # any difference in those is reported already
        unique: list[_Facts] = [
            {_fold(key): (key, "unique") for key in keys if _fold(key) not in primary}
            for keys in (left.unique_keys, right.unique_keys)
        ]
        yield from _list_one_sided("unique_key", *unique)
    if left.foreign_keys is not None and right.foreign_keys is not None:
        yield from _list_one_sided(
            "foreign_key",
            _describe_references(left.foreign_keys, targets["left"]),
            _describe_references(right.foreign_keys, targets["right"]),
        )


def _describe_references(keys: Iterable[ForeignKey], targets: Mapping[str, Target]) -> _Facts:
    facts: _Facts = {}
    for key in keys:
        target = targets.get(key.table, Target(key.table, {}))
        referred = [target.rename.get(name, name) for name in key.referred]
        links = _fold(f"{column}\0{other}" for column, other in zip(key.columns, referred, strict=False))
        facts[target.name.casefold(), links] = (key.columns, f"refers to {key.table} {_format_columns(key.referred)}")
    return facts


def _list_one_sided(kind: StructureKind, left: _Facts, right: _Facts) -> Iterator[StructureDifference]:
    for side, own, other in (("left", left, right), ("right", right, left)):
        for identity, (columns, text) in own.items():
            if identity not in other:
                yield StructureDifference(kind=kind, columns=list(columns), **{side: text})


def _compare_nullability(left: TableInfo, right: TableInfo) -> Iterator[StructureDifference]:
    others = right.nullable or {}
    folded = {name.casefold(): is_nullable for name, is_nullable in others.items()}
    for name, is_nullable in (left.nullable or {}).items():
        if others.get(name, folded.get(name.casefold(), is_nullable)) != is_nullable:
            first, second = ("nullable", "not null") if is_nullable else ("not null", "nullable")
            yield StructureDifference(kind="nullability", columns=[name], left=first, right=second)


def _fold(names: Iterable[str] | None) -> frozenset[str]:
    return frozenset(name.casefold() for name in names or ())


def _format_columns(names: Iterable[str]) -> str:
    return f"({', '.join(names)})"
