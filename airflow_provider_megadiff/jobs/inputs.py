"""Opening a source as a row stream. Every job gets its rows from here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import pyarrow as pa

from airflow_provider_megadiff.engines.accounting import AccountedRows
from airflow_provider_megadiff.engines.base import Rows
from airflow_provider_megadiff.jobs.checks import check_run
from airflow_provider_megadiff.jobs.session import Run
from airflow_provider_megadiff.pipeline.base import Context
from airflow_provider_megadiff.pipeline.channels import is_metadata_column
from airflow_provider_megadiff.pipeline.envelope import envelope_columns
from airflow_provider_megadiff.pipeline.plan import add_step, finish_stream, label_errors, protect_paths, start_stream
from airflow_provider_megadiff.pipeline.stream import RowStream, StreamCounts
from airflow_provider_megadiff.redaction import Redactor
from airflow_provider_megadiff.runtime.skipped import merge_skipped
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.step import Step
from airflow_provider_megadiff.spec.summary import Skips
from airflow_provider_megadiff.stores.base import OpenSource
from airflow_provider_megadiff.stores.sets import find_sets_and_lists, settle_sets
from airflow_provider_megadiff.stores.survey import DocumentStats, survey
from airflow_provider_megadiff.stores.view import View
from airflow_provider_megadiff.values.paths import Path
from airflow_provider_megadiff.values.schema import ColumnKind, Schema

T = TypeVar("T")


@dataclass(frozen=True)
class Input:
    """An open source whose schema is complete. Read each split of `rows` through `stream`.

    Attributes:
        source: Its settings.
        store: What the store said of it, under the store's own column names.
        stream: Gives its rows as the job sees them. It has no stage yet, and a job may add some.
        rows: Its splits, which are staged if it has documents or steps.
        stats: What its documents hold, under the stream's column names. None if its rows have not been read yet.
        mixed_sets: By column, the paths that hold a set in some rows and a list in others.
    """

    source: Source
    store: OpenSource
    stream: RowStream
    rows: AccountedRows
    redactor: Redactor
    stats: DocumentStats | None = None
    mixed_sets: Mapping[str, tuple[Path, ...]] = field(default_factory=dict)

    @property
    def expected_rows(self) -> int | None:
        """How many rows a pass will read, if that is known. A window may leave some of them out."""
        return self.stats.rows if self.stats else self.store.rows

    @property
    def skipped(self) -> Skips:
        """What the source left out. The counts of rows are complete once all the rows have been read."""
        return {
            cause: found.model_copy(update={"names": list(map(self.redactor.redact_path, found.names))})
            for cause, found in merge_skipped([self.store.skipped, self.rows.skipped]).items()
        }

    def with_marks(self) -> "Input":
        """Return the input with a stream that leaves the marks on the bytes and sets in its documents."""
        return replace(self, stream=RowStream.of(replace(self.stream.view, drops_marks=False)))


def open_input(run: Run, source: Source, *, protect_only: bool = True) -> Input:
    """Open a source with its `rename`, `window` and `steps`. `protect_only` is as for `apply_steps`."""
    return apply_steps(run, survey_input(run, source, *run.plan(source)), protect_only=protect_only)


def survey_input(run: Run, source: Source, store: OpenSource, planned: Rows) -> Input:
    """Complete the schema of a source, up to but without its steps.

    Documents are read at once, and staged, since only the data can tell their fields and types.
    """
    if store.with_marks:
        planned = run.engine.rows(list(map(store.with_marks, store.splits)))
    schema, rows = store.schema, AccountedRows(planned)
    if not schema.discovered and all(column.kind is not ColumnKind.DOCUMENT for column in schema.columns):
        view = View.of(source, schema, store.label)
        if not view.undeclared_paths.paths:
            return Input(source, store, RowStream.of(view), rows, run.redactor)
    run.monitor.begin(f"Reading {store.label}", store.rows)
    rows, by_split = rows.stage(partial(survey, schema, store.label))
    stats = DocumentStats.combine(by_split)
    schema = stats.complete(schema, store.label)
    run.hide_undeclared_names(source, schema)
    view = View.of(source, schema, store.label, empty=not stats.rows)
    undeclared = view.undeclared_paths
    if undeclared.paths:
        run.monitor.begin("Looking for protected fields")
        undeclared.check(rows.run(undeclared.follow), store.label)
    mixed_sets: dict[str, tuple[Path, ...]] = {}
    if store.with_marks:
        if stats.sets:
            run.monitor.begin("Telling sets from lists")
            view, mixed_sets = settle_sets(view, set().union(*rows.run(partial(find_sets_and_lists, view))))
        view = replace(view, drops_marks=True)
    names = dict(zip(view.stored_names, view.schema.names, strict=True))
    stats = stats.rename(names)
    return Input(source, store, RowStream.of(view), rows, run.redactor, stats, mixed_sets)


def apply_steps(run: Run, opened: Input, *, protect_only: bool = True, masked: Sequence[str] = ()) -> Input:
    """Run the source's own steps, for a job that has no quarantine, and stage the rows that come out.

    The steps run once, so every later pass sees the same rows, and their checks pass before any row is used.

    Args:
        run: The running job.
        opened: The result of `survey_input`.
        protect_only: Whether `encrypt` only tags its fields as protected. False for rows that will be stored.
        masked: Paths that the job hides in the steps' output. What the steps make from them is protected too.

    Raises:
        DataError: A step rejected a row. Its subclass `ValidationFailedError` means that a check failed.
    """
    source, label = opened.source, opened.store.label
    if not source.steps:
        return opened
    envelope = envelope_columns(source, source.steps)
    carried = [c for c in opened.stream.schema.columns if is_metadata_column(c.name) and c.name not in envelope]
    carried_names = [column.name for column in carried]
    with label_errors(label):
        stream = plan_steps(
            run, opened, number_steps(source.steps), [*envelope, *carried_names], protect_only=protect_only
        )
        stream = finish_stream(protect_paths(stream, masked))
    # The job may mask a field that this source does not protect, so then no message quotes a value either.
    stream = replace(stream, protects=stream.protects or run.redactor.active)
    run.monitor.begin(f"Applying the steps of {label}", opened.expected_rows)
    rows = replace(opened.rows, rows=opened.rows.rows.as_one_split()) if stream.needs_order else opened.rows
    staged, by_split = rows.stage(partial(stream.run_for_staging, label, carried_names))
    with label_errors(label):
        failure = check_run(run, stream, StreamCounts.total([counts for counts, _ in by_split]), staged)
        if failure:
            raise failure
    stats = DocumentStats.combine(stats for _, stats in by_split)
    if opened.stats:  # the view fills in a listed field that no row has, and that is not a sighting of it
        for name in set(opened.stream.schema.names) - opened.stats.types.keys():
            if not stats.types.get(name):
                stats.types.pop(name, None)
    view = View.of_staged(source, replace(stream.schema, columns=(*stream.schema.columns, *carried)))
    view, mixed_sets = replace(view, drops_marks=stream.has_marks), _follow_mixed_sets(opened.mixed_sets, stream)
    return Input(source, opened.store, RowStream.of(view), staged, run.redactor, stats, mixed_sets)


def _follow_mixed_sets(mixed_sets: Mapping[str, tuple[Path, ...]], stream: RowStream) -> dict[str, tuple[Path, ...]]:
    """Find where the steps put the paths that hold a set in some rows and a list in others."""
    paths = {(name, *inner) for name, own in mixed_sets.items() for inner in own}
    for stage in stream.stages:
        paths = {found for path in paths for found in stage.step.outputs_of(path)}
    return {
        column.name: tuple(sorted((path[1:] for path in paths if path[0] == column.name), key=repr))
        for column in stream.schema.columns
        if column.kind is ColumnKind.DOCUMENT
    }


def number_steps(steps: Sequence[Step], prefix: str = "") -> list[tuple[str, Step]]:
    """Pair each step with its name in messages, such as "step 2 (cast)"."""
    return [(f"{prefix}step {number} ({step.type})", step) for number, step in enumerate(steps, 1)]


def plan_steps(
    run: Run,
    opened: Input,
    steps: Sequence[tuple[str, Step]],
    metadata_columns: Sequence[str],
    *,
    protect_only: bool = False,
) -> RowStream:
    """Plan steps on top of a surveyed source. Pass the stream to `finish_stream` once it has all its stages."""
    stream = start_stream(opened.source, opened.stream.view, metadata_columns)
    for label, step in steps:
        for part in step.split():
            scan = partial(_scan, run, stream, opened.rows)
            context = Context(run.now, run.resolve, scan, run.variables, metadata_columns, protect_only)
            stream = add_step(stream, label, part, context, empty=opened.expected_rows == 0)
    return stream


def _scan(
    run: Run, stream: RowStream, rows: Rows, look: Callable[[Schema, pa.RecordBatch], T], source: Source | None = None
) -> list[T]:
    """Serve `Context.scan`: the only way in which a step that is being planned reaches the engine."""
    if source is not None:
        other = open_input(run, source)
        stream, rows = other.stream, other.rows
    run.monitor.begin("Looking at the rows")
    task = partial(_scan_split, replace(stream, dry_run=True), look)
    return [found for split in (rows.as_one_split() if stream.needs_order else rows).run(task) for found in split]


def _scan_split(stream: RowStream, look: Callable[[Schema, pa.RecordBatch], T], split: Split) -> list[T]:
    return [look(stream.schema, batch) for batch, _ in stream.read(split)]
