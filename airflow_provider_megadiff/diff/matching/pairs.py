"""Compare two batches of matched rows, position by position."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.diff.matching.explain import Differences, explain
from airflow_provider_megadiff.diff.planning.columns import ColumnPlan
from airflow_provider_megadiff.diff.planning.packs import Pack
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags, Indices


def find_differences(
    column: ColumnPlan,
    left: pa.RecordBatch,
    right: pa.RecordBatch,
    zone: str,
    *,
    tolerate: bool = True,
    tolerated: Counter[int] | None = None,
) -> list[Differences]:
    """Find the innermost values of a column that differ. They still contain mask tokens and type marks."""
    differ = ~column.same(left, right)
    if not differ.any():
        return []
    texts = (column.texts(arrays.select(side.select(column.fields), differ)) for side in (left, right))
    whole = Differences.in_column(column.name, np.flatnonzero(differ), *texts)
    return list(explain(whole, column.scope if tolerate else column.scope.without_tolerances(), zone, tolerated))


def find_packed_differences(
    pack: Pack,
    left: pa.RecordBatch,
    right: pa.RecordBatch,
    zone: str,
    *,
    tolerate: bool = True,
    tolerated: Counter[int] | None = None,
) -> Iterator[tuple[Differences, Indices]]:
    """Do what `find_differences` does for all the columns of a pack. Also yield the column of each difference."""
    rows = np.flatnonzero(~pack.same(left, right))
    lefts, rights = (pack.read(side.select(pack.fields).take(rows)) for side in (left, right))
    lefts, rights = lefts.align(rights)
    differ = ~arrays.same(lefts.values, rights.values)
    lefts, rights = lefts.select(differ), rights.select(differ)
    for column, cells in pack.group_alike(lefts):
        paths = pack.paths.take(lefts.columns.take(cells))
        whole = Differences(cells, paths, paths, *(own.values.take(cells).fill_null("null") for own in (lefts, rights)))
        for found in explain(whole, column.scope if tolerate else column.scope.without_tolerances(), zone, tolerated):
            yield replace(found, rows=rows.take(lefts.rows.take(found.rows))), lefts.columns.take(found.rows)


def find_differing_rows(
    columns: Iterable[ColumnPlan | Pack],
    left: pa.RecordBatch,
    right: pa.RecordBatch,
    zone: str,
    *,
    tolerate: bool = True,
) -> Flags:
    """Find the pairs of rows that differ in any of these columns."""
    differ = np.zeros(left.num_rows, np.bool_)
    for column in columns:
        if isinstance(column, Pack):
            pieces = [found for found, _ in find_packed_differences(column, left, right, zone, tolerate=tolerate)]
        else:
            pieces = find_differences(column, left, right, zone, tolerate=tolerate)
        for found in pieces:
            differ[found.rows] = True
    return differ
