"""Compare two batches of matched rows, position by position."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.diff.matching.explain import Differences, explain
from airflow_provider_megadiff.diff.planning.columns import ColumnPlan
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags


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


def find_differing_rows(
    columns: Iterable[ColumnPlan], left: pa.RecordBatch, right: pa.RecordBatch, zone: str, *, tolerate: bool = True
) -> Flags:
    """Find the pairs of rows that differ in any of these columns."""
    differ = np.zeros(left.num_rows, np.bool_)
    for column in columns:
        for found in find_differences(column, left, right, zone, tolerate=tolerate):
            differ[found.rows] = True
    return differ
