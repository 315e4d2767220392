"""Choose and order the rows and columns that the report shows."""

from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from airflow_provider_megadiff.diff.evidence import ChangedRow, Evidence, OneSidedRow
from airflow_provider_megadiff.diff.rules.normalise import MASKED
from airflow_provider_megadiff.report.story import key_order
from airflow_provider_megadiff.report.tree import Line, list_lines
from airflow_provider_megadiff.spec.summary import Side
from airflow_provider_megadiff.values.paths import parse_path

SORTED_ROWS = 50
"""Up to this many rows are sorted by key. More stay in random order, so that the first screen is a fair sample."""
FULL_ROWS = 200
"""Only so many changed rows show their equal values, which leaves room for more rows."""
_MAX_CHANGES = 300
_MAX_COLUMNS = 30
_EXAMINED_ROWS = 500


class ShownPair(NamedTuple):
    """A changed row as a tree, and the paths of the changes that the tree has no room for."""

    key: str
    lines: Iterator[Line]
    more_paths: list[str]


class ShownRow(NamedTuple):
    """A row of one side, and how many identical rows it stands for."""

    key: str | None
    values: Sequence[str]
    repeats: int


def list_pairs(evidence: Evidence) -> Iterator[ShownPair]:
    """Yield the sampled changed rows."""
    rows = evidence.read_pairs(with_values=FULL_ROWS)
    if len(evidence.pairs) <= SORTED_ROWS:
        rows = iter(sorted(rows, key=lambda row: key_order(row.key)))
    for row in rows:
        more_paths = [change.path for change in row.changes[_MAX_CHANGES:]]
        shown = ChangedRow(row.key, row.changes[:_MAX_CHANGES], None) if more_paths else row
        yield ShownPair(row.key, list_lines(shown, evidence.columns), more_paths)


def choose_columns(evidence: Evidence, side: Side, keys: Sequence[str]) -> dict[int, str]:
    """Choose the columns for one side's rows, by position: the keys, those that tell rows apart, and then the first."""
    names = list(evidence.columns)
    key_columns = {parse_path(key)[0] for key in keys}
    chosen = [index for index, name in enumerate(names) if name in key_columns]
    key_count = len(chosen)
    if len(names) > _MAX_COLUMNS:
        chosen += _find_telling_columns(list(islice(evidence.read_only(side), _EXAMINED_ROWS)), chosen)
    chosen = list(dict.fromkeys([*chosen, *range(len(names))]))[:_MAX_COLUMNS]
    return {index: names[index] for index in [*chosen[:key_count], *sorted(chosen[key_count:])]}


def _find_telling_columns(rows: list[OneSidedRow], known: list[int]) -> Iterator[int]:
    """Yield the columns that separate rows which look alike so far, and then the masked ones, which may."""
    labels = [tuple(row.values[index] for index in known) for row in rows]
    masked = []
    for index, values in enumerate(zip(*(row.values for row in rows), strict=True)):
        finer = [(*label, value) for label, value in zip(labels, values, strict=True)]
        if len(set(finer)) > len(set(labels)):
            labels = finer
            yield index
        elif any(MASKED in value for value in values):
            masked.append(index)
    if len(set(labels)) < len(labels):
        yield from masked


def list_one_sided(evidence: Evidence, side: Side, columns: Sequence[int]) -> Iterator[ShownRow]:
    """Yield the sampled rows of one side. Rows with masked values only look identical, so they are never joined."""
    rows = evidence.read_only(side)
    if len(evidence.only[side]) <= SORTED_ROWS:
        rows = iter(sorted(rows, key=lambda row: (key_order(row.key or ""), [*map(key_order, row.values)])))
    for row, group in groupby(rows):
        repeats, values = len(list(group)), [row.values[index] for index in columns]
        if repeats > 1 and any(MASKED in value for value in row.values):
            yield from [ShownRow(row.key, values, 1)] * repeats
        else:
            yield ShownRow(row.key, values, repeats)
