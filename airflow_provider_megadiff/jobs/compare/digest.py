"""`method: digest`: have the stores show which rows are the same on both sides, and fetch only the others.

Each store sums the digests of its rows in buckets. Leaving out the buckets that agree changes no result, because:

- such a bucket holds the same values on both sides, and the comparison treats both sides' values alike, so it would
  call all those rows equal;
- rows that could pair are always in the same bucket, so no fetched row has its partner among those left out.

A job for which either is in doubt reads all the rows, and its summary says why.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import numpy.typing as npt

from airflow_provider_megadiff.diff.matching.counts import MatchCounts
from airflow_provider_megadiff.diff.planning.align import Alignment
from airflow_provider_megadiff.diff.planning.columns import ColumnPlan
from airflow_provider_megadiff.diff.planning.plan import Plan, ScanStats
from airflow_provider_megadiff.diff.planning.side import Contents
from airflow_provider_megadiff.diff.rules.scope import TOLERANCES
from airflow_provider_megadiff.engines.base import Rows
from airflow_provider_megadiff.errors import TransientError
from airflow_provider_megadiff.jobs.session import Run
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.compare import CompareJob
from airflow_provider_megadiff.spec.summary import SIDES, DigestUse, Side
from airflow_provider_megadiff.stores.base import OpenSource
from airflow_provider_megadiff.stores.digest import Digester, DigestRequest
from airflow_provider_megadiff.stores.view import View
from airflow_provider_megadiff.values.arrays import Flags

ROWS_PER_BUCKET = 16
"""A bucket's sum costs about 40 bytes, and a bucket that disagrees costs all its rows."""
_SAMPLED_SHARE = 64
"""One bucket in this many is digested first, if that makes at least this many."""
_MAX_FETCHED_SHARE = 0.75
"""If the sample would fetch more of its rows than this, the digests are not worth the servers' time."""

_SOUND_SETTINGS = TOLERANCES | {
    *("ignore", "mask", "split", "trim", "ignore_case", "empty_equals_null", "null_equals_missing"),
    *("time_precision", "unordered", "match_by"),
}
"""Those that look at one value or one pair. `as` is not among them: how it reads a number depends on the other rows."""
_PARTIAL_FIELDS = ["duplicate_keys", "rule_effects", "types_seen", "unused_rules"]

Sums = npt.NDArray[np.int64]
"""For each bucket, its count of rows and the two halves of its sum."""
Planned = dict[Side, tuple[OpenSource, Rows]]


class NeedsRowsError(Exception):
    """Digests cannot serve this job. The message says why."""


@dataclass(frozen=True)
class TablePair:
    """Two tables whose rows are equal wherever their stores would send the same values."""

    plan: Plan
    digesters: Mapping[Side, Digester]
    stored_names: Mapping[Side, Mapping[str, str]]
    """For each side, the store's own name for each column."""

    def find_stored_name(self, side: Side, column: ColumnPlan) -> str:
        """Find what a side's store calls a compared column."""
        return self.stored_names[side][column.sides[side].column.name]


@dataclass(frozen=True)
class DigestResult:
    """What the digests showed, or why none were used. A job that asks for none has the empty result.

    Attributes:
        fallback: Why all the rows are read, although the job asks for digests.
        use: The buckets, and the rows that are fetched.
        equal: The number of rows that each side has in the buckets that agree.
        columns: By side, the columns that the digests cover.
    """

    fallback: str | None = None
    use: DigestUse | None = None
    equal: int = 0
    columns: Mapping[Side, set[str]] = field(default_factory=dict)

    def add_unfetched(self, plan: Plan, counts: MatchCounts, scanned: Mapping[Side, ScanStats]) -> None:
        """Check that the scan read just the rows that the digests left open, and add the others to its results."""
        if self.use is None:
            return
        for side, found in scanned.items():
            if plan.input_names(side) != self.columns[side]:
                raise RuntimeError(f"megadiff compared other {side} columns than it digested.")
            if found.rows != self.use.fetched_rows[side]:
                raise _rows_changed(side, self.use.fetched_rows[side], found.rows)
        counts.equal += self.equal
        if self.equal:  # a path that no fetched row has may be in the others
            scanned["left"].used_rules.update(clause.rank for own in plan.columns for clause in own.scope.inside)

    def describe(self) -> dict[str, Any]:
        """Return the fields of the summary that say which method ran."""
        if self.use is None:
            return {"digest_fallback": self.fallback}
        return {"method": "digest", "digest": self.use, "partial": _PARTIAL_FIELDS if self.equal else []}


def narrow_by_digests(run: Run, job: CompareJob, planned: Planned) -> tuple[Planned, DigestResult]:
    """Narrow both sides to the buckets that disagree, or leave them whole if digests cannot serve the job."""
    stores = {side: planned[side][0] for side in SIDES}
    try:
        pair = pair_tables(job, stores)
        bucket_columns = _choose_bucket_columns(pair)
        totals = {side: digester.count() for side, digester in pair.digesters.items()}
        requests = _build_requests(pair, bucket_columns, max(totals.values()))
        _check_sample(run, pair, requests)
    except NeedsRowsError as error:
        return planned, DigestResult(fallback=str(error))
    run.monitor.begin(f"Digesting {sum(totals.values()):,} rows at the servers")
    sums = _sum_buckets(run, pair, requests)
    differing, fetched, narrowed = _find_differing(sums), {}, {}
    for side in SIDES:
        if (digested := int(sums[side][:, 0].sum())) != totals[side]:
            raise _rows_changed(side, totals[side], digested)
        fetched[side] = int(sums[side][differing, 0].sum())
        splits = pair.digesters[side].read_buckets(requests[side], differing) if fetched[side] else []
        narrowed[side] = replace(stores[side], splits=splits, rows=fetched[side]), run.engine.rows(splits)
    use = DigestUse(buckets=len(differing), differing_buckets=int(differing.sum()), fetched_rows=fetched)
    columns = {side: pair.plan.input_names(side) for side in SIDES}
    return narrowed, DigestResult(use=use, equal=totals["left"] - fetched["left"], columns=columns)


def pair_tables(job: CompareJob, stores: Mapping[Side, OpenSource]) -> TablePair:
    """Plan a comparison from the stores' schemas, and check that it would call identical rows equal.

    Raises:
        NeedsRowsError: Only the rows can tell.
    """
    digesters = {side: _find_digester(job, side, stores[side]) for side in SIDES}
    views = {side: _build_view(job, side, stores[side]) for side in SIDES}
    plan = Alignment(job, {side: Contents(stores[side].label, views[side].schema) for side in SIDES}).plan
    names = {side: dict(zip(view.schema.names, view.stored_names, strict=True)) for side, view in views.items()}
    pair = TablePair(plan, digesters, names)
    if not plan.columns:
        raise NeedsRowsError("there is no column to compare")
    for column in plan.encoded:
        if column.inner:
            raise NeedsRowsError(f"the key {column.name!r} lies inside a column")
        left, right = (digesters[side].describe_form(pair.find_stored_name(side, column)) for side in SIDES)
        if left != right:
            raise NeedsRowsError(f"the column {column.name!r} has a different type on each side")
        if not _list_settings(column) <= _SOUND_SETTINGS:
            raise NeedsRowsError(f"the column {column.name!r} is converted before it is compared")
    return pair


def _find_digester(job: CompareJob, side: Side, store: OpenSource) -> Digester:
    if store.digester is None:
        raise NeedsRowsError(f"the {side} side's store cannot digest its rows")
    if store.digester.obstacle:
        raise NeedsRowsError(f"the {side} side {store.digester.obstacle}")
    if getattr(job, side).steps:
        raise NeedsRowsError(f"the {side} side has steps, which need its rows")
    if job.keyring and any(column.encrypted for column in store.schema.columns):
        raise NeedsRowsError(f"the {side} side has encrypted fields, which its server cannot read")
    return store.digester


def _build_view(job: CompareJob, side: Side, store: OpenSource) -> View:
    view = View.of(getattr(job, side), store.schema, store.label)
    if not view.schema.columns:
        raise NeedsRowsError(f"the {side} side has no column")
    if view.undeclared_paths.paths:
        raise NeedsRowsError(f"the {side} side protects a path inside a column, which only its rows can confirm")
    return view


def _choose_bucket_columns(pair: TablePair) -> list[ColumnPlan]:
    """Choose among the columns that pair rows. Any will do, since rows that are equal in all are equal in some."""
    chosen = [
        column
        for column in pair.plan.keys or pair.plan.columns
        if (column.native is not None or _list_settings(column) <= {"mask"})  # no rule rewrites it
        and all(pair.digesters[side].can_choose_bucket(pair.find_stored_name(side, column)) for side in SIDES)
    ]
    if not chosen:
        pairing = "key" if pair.plan.keys else "column"
        raise NeedsRowsError(f"every {pairing} has a rule or a type under which equal values can look different")
    return chosen


def _build_requests(pair: TablePair, bucket_columns: Sequence[ColumnPlan], rows: int) -> dict[Side, DigestRequest]:
    buckets = min(2 ** (rows // ROWS_PER_BUCKET).bit_length(), *(own.max_buckets for own in pair.digesters.values()))
    salt, requests = os.urandom(16), {}
    for side in SIDES:
        find_name = partial(pair.find_stored_name, side)
        columns, choosing = (tuple(map(find_name, own)) for own in (pair.plan.columns, bucket_columns))
        requests[side] = DigestRequest(columns, choosing, buckets, salt)
    return requests


def _check_sample(run: Run, pair: TablePair, requests: Mapping[Side, DigestRequest]) -> None:
    """Digest a few buckets of a large table, and give up if most of their rows would be fetched anyway."""
    buckets = requests["left"].buckets
    if buckets < _SAMPLED_SHARE**2:
        return
    run.monitor.begin("Digesting a sample of the rows")
    sums = _sum_buckets(run, pair, requests, np.arange(buckets) % _SAMPLED_SHARE == 0)
    rows = sums["left"][:, 0] + sums["right"][:, 0]
    if rows[_find_differing(sums)].sum() > _MAX_FETCHED_SHARE * rows.sum():
        raise NeedsRowsError("a sample showed so many differences that digests would save little")


def _sum_buckets(
    run: Run, pair: TablePair, requests: Mapping[Side, DigestRequest], chosen: Flags | None = None
) -> dict[Side, Sums]:
    """Have both stores sum their buckets, at the same time."""
    splits = [pair.digesters[side].sum_buckets(requests[side], chosen) for side in SIDES]
    sums = run.engine.rows(splits).run(partial(_collect_sums, requests["left"].buckets))
    return dict(zip(SIDES, sums, strict=True))


def _list_settings(column: ColumnPlan) -> set[str]:
    """List the settings that rules and coercions give a column, or any path inside it."""
    return {name for own in column.sides.values() for clause in own.scope.clauses for name in clause.settings}


def _collect_sums(buckets: int, split: Split) -> Sums:
    sums = np.zeros((buckets, 3), np.int64)
    for batch in split.read():
        numbers, *parts = (column.to_numpy() for column in batch.columns)
        sums[numbers] = np.column_stack(parts)
    return sums


def _find_differing(sums: Mapping[Side, Sums]) -> Flags:
    differing: Flags = np.any(sums["left"] != sums["right"], axis=1)
    return differing


def _rows_changed(side: Side, expected: int, found: int) -> TransientError:
    return TransientError(
        f"The {side} side gave {expected:,} rows in one pass and {found:,} in the next, although both read one "
        "snapshot. A query or view that uses the clock, random numbers or a foreign table does that. "
        "Set 'method: rows'."
    )
