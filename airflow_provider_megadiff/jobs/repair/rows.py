"""Find the keys that differ, and read their rows again from both sides, whole and as they are stored."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.crypto.keyring import Keyring
from airflow_provider_megadiff.diff.matching.counts import MatchCounts
from airflow_provider_megadiff.diff.matching.findings import MatchTask
from airflow_provider_megadiff.diff.planning.columns import ColumnPlan
from airflow_provider_megadiff.diff.planning.plan import Plan
from airflow_provider_megadiff.diff.rules.normalise import Normaliser
from airflow_provider_megadiff.engines.base import Rows
from airflow_provider_megadiff.errors import DataError, JobError, TransientError
from airflow_provider_megadiff.jobs.compare.recheck import build_lookups
from airflow_provider_megadiff.jobs.compare.scan import scan
from airflow_provider_megadiff.jobs.compare.sides import Sides, decrypt_stream, open_sides
from airflow_provider_megadiff.jobs.inputs import open_input
from airflow_provider_megadiff.jobs.session import Run
from airflow_provider_megadiff.pipeline.stream import RowStream
from airflow_provider_megadiff.plurals import format_count
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.compare import CompareJob
from airflow_provider_megadiff.spec.limits import MAX_RECHECKED_KEYS
from airflow_provider_megadiff.spec.summary import SIDES, Side
from airflow_provider_megadiff.stores.repair import STORED_ROW, RepairTarget
from airflow_provider_megadiff.stores.view import View
from airflow_provider_megadiff.values.nested import empty_batch
from airflow_provider_megadiff.values.parse.decimal_marks import MixedMarksError
from airflow_provider_megadiff.values.paths import format_path
from airflow_provider_megadiff.values.schema import Column, Schema


@dataclass(frozen=True)
class Difference:
    """What a first pass over both sides found.

    Attributes:
        job: The comparison, with the keys that were used.
        sides: The open sides.
        counts: The counts, with all the differing keys.
    """

    job: CompareJob
    sides: Sides
    counts: MatchCounts

    @property
    def plan(self) -> Plan:
        """The compiled comparison."""
        return self.sides.alignment.plan

    def stored_name(self, column: ColumnPlan) -> str:
        """Return the target's own name for a compared column."""
        return _find_stored_name(self.job, self.sides, column)


def find_difference(run: Run, job: CompareJob, target: RepairTarget, max_rows: int) -> Difference:
    """Compare the sides, and refuse a job whose difference cannot be repaired safely."""
    if job.keys is None and target.primary_key and not _has_tagged_key(run, job):
        job = job.with_settings(keys=[format_path((job.right.rename.get(name, name),)) for name in target.primary_key])
    sides = open_sides(run, job, every_column=True, digest=job.method == "digest")
    keys = sides.alignment.plan.keys
    if sides.inputs["left"].store.text and not job.left.steps:
        raise JobError("A repair cannot tell the columns in lines of text. Read the left side as CSV.")
    if not keys:
        raise JobError(
            f"A repair writes rows by key, and {target.label} has no primary key. "
            "Give the job 'keys', or load the table again with 'mode: replace'."
        )
    if any(key.inner for key in keys):
        raise JobError(
            "A repair needs keys that are whole columns, and not paths inside one. Give the job other 'keys'."
        )
    target.check_key([_find_stored_name(job, sides, key) for key in keys])
    while True:
        try:
            counts = _match(run, sides, min(max_rows, MAX_RECHECKED_KEYS))
        except MixedMarksError as error:
            sides = replace(sides, alignment=sides.alignment.with_mixed_marks(error.field))
        else:
            _check_counts(sides, counts, max_rows)
            return Difference(job, sides, counts)


def _has_tagged_key(run: Run, job: CompareJob) -> bool:
    return any(dict(step).get("primary_key") for step in job.left.steps) or bool(
        run.plan(job.left)[0].schema.primary_key
    )


def _find_stored_name(job: CompareJob, sides: Sides, column: ColumnPlan) -> str:
    view, name = sides.inputs["right"].stream.view, column.sides["right"].column.name
    return dict(zip(view.schema.names, view.stored_names, strict=True)).get(name, job.right.stored_name(name))


def _match(run: Run, sides: Sides, max_keys: int) -> MatchCounts:
    run.monitor.begin("Reading rows")
    rows = {side: (sides.inputs[side].rows, sides.streams[side]) for side in SIDES}
    counts, scanned = scan(run, MatchTask(sides.alignment.plan, None, max_keys), dict(rows))
    for side, found in scanned.items():
        sides.alignment.check_scan(side, found)
    sides.digests.add_unfetched(sides.alignment.plan, counts, scanned)
    return counts


def _check_counts(sides: Sides, counts: MatchCounts, max_rows: int) -> None:
    if not counts.equal + counts.changed + counts.only["left"]:
        label = sides.contents["left"].label
        raise DataError(f"{label} is empty, so a repair could only empty the target. Check the source and its window.")
    for side in SIDES:
        if counts.duplicates[side]:
            raise DataError(
                f"The keys are not unique in {sides.contents[side].label}: they repeat in "
                f"{format_count(counts.duplicates[side], 'row')}. Give the job other 'keys', or remove the repeats."
            )
    if counts.differing > min(max_rows, MAX_RECHECKED_KEYS):
        cure = "raise 'max_rows' (--max-rows)" if counts.differing <= MAX_RECHECKED_KEYS else "repair window by window"
        raise DataError(
            f"{counts.differing:,} rows differ, and it repairs at most {min(max_rows, MAX_RECHECKED_KEYS):,}. "
            f"Check the job's keys and rules. Then load the table again, or {cure}."
        )


def encode(plan: Plan, columns: Iterable[ColumnPlan], side: Side, rows: pa.RecordBatch) -> pa.RecordBatch:
    """Put some columns of a side's rows in the form in which they are compared."""
    normaliser, fields = Normaliser(plan.zone, plan.secret), dict[str, pa.Array]()
    for column in columns:
        fields.update(zip(column.fields, column.encode(side, read_column(column, side, rows), normaliser), strict=True))
    return pa.record_batch(fields)


def read_column(column: ColumnPlan, side: Side, rows: pa.RecordBatch) -> pa.Array:
    """Return a side's own values. They are null if the side lacks the column."""
    own = column.sides[side]
    return rows[own.column.name] if own.stored else pa.nulls(rows.num_rows, own.source.type)


def read_again(
    run: Run, found: Difference, target: RepairTarget, keyring: Keyring | None
) -> dict[Side, pa.RecordBatch]:
    """Read the rows of the differing keys from both sides, without windows.

    A row that one side's window lacks may only lie outside it, and must then not be inserted or deleted.
    """
    keys = pa.array(found.counts.keys, pa.string()).unique()
    run.monitor.begin(f"Reading {format_count(len(keys), 'key')} again")
    picked: dict[Side, pa.RecordBatch] = {}
    # The target comes first: what it gains while the left side is read then fails the guard, and is not overwritten.
    for side in reversed(SIDES):
        rows, view = _open_target(run, found, keys, target) if side == "right" else _open_left(run, found, keys)
        stream = decrypt_stream(RowStream.of(view), keyring)
        batches = [batch for split in rows.run(partial(_pick_rows, found.plan, side, stream, keys)) for batch in split]
        picked[side] = pa.concat_batches(batches or [empty_batch(stream.schema.arrow)])
    return picked


def _open_target(run: Run, found: Difference, keys: pa.Array, target: RepairTarget) -> tuple[Rows, View]:
    first = found.sides.inputs["right"]
    reading, view = target.read(build_lookups(found.sides, "right", keys)), _drop_window(first.stream.view)
    _check_types(first.store.schema, reading.schema, reading.label)
    schema = view.schema.with_column(Column(STORED_ROW, pa.string()))
    return run.engine.rows(reading.splits), replace(view, schema=schema, stored_names=(*view.stored_names, STORED_ROW))


def _open_left(run: Run, found: Difference, keys: pa.Array) -> tuple[Rows, View]:
    first = found.sides.inputs["left"]
    source, view = first.source.model_copy(update={"window": None}), _drop_window(first.stream.view)
    if source.steps:
        again = open_input(run, source)
        _check_types(view.schema, again.stream.schema, again.store.label)
        return again.rows, replace(view, is_staged=again.stream.view.is_staged)
    reading, rows = run.plan(source)
    _check_types(first.store.schema, reading.schema, reading.label)
    splits: Sequence[Split] = reading.splits
    if reading.fetch:
        splits = reading.fetch(build_lookups(found.sides, "left", keys))
    if reading.with_marks:
        splits = list(map(reading.with_marks, splits))
    return rows if splits is reading.splits else run.engine.rows(splits), view


def _drop_window(view: View) -> View:
    return replace(view, source=view.source.model_copy(update={"window": None}))


def _check_types(first: Schema, again: Schema, label: str) -> None:
    """Refuse a source whose columns are not those that the plan was made for. A missing one would read as null."""
    now = {column.name: (column.kind, column.type) for column in again.columns}
    for column in first.columns:
        expected = column.kind, column.type
        if now.get(column.name, expected if again.discovered or first.discovered else None) != expected:
            raise TransientError(
                f"{label}: the column {column.name!r} had another type, or was gone, when the differing rows were "
                "read again. Run the job again. If it recurs, remove the windows."
            )


def _pick_rows(plan: Plan, side: Side, stream: RowStream, keys: pa.Array, split: Split) -> list[pa.RecordBatch]:
    picked = (batch.filter(pc.is_in(identify(plan, side, batch), keys)) for batch, _ in stream.read(split))
    return [batch.cast(stream.schema.arrow) for batch in picked if batch.num_rows]


def identify(plan: Plan, side: Side, rows: pa.RecordBatch) -> pa.Array:
    """Return a text for each row, which is equal for the rows that the comparison pairs."""
    return plan.key_tokens(encode(plan, plan.keys, side, rows))
