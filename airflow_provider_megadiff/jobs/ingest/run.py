"""Ingest: read a source, convert its rows in one pass, check them, and commit them as a dataset."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal, TypeVar

import pyarrow as pa

from airflow_provider_megadiff.engines.base import Rows
from airflow_provider_megadiff.errors import DataError, JobError, ValidationFailedError
from airflow_provider_megadiff.jobs.ingest.checks import check_run
from airflow_provider_megadiff.jobs.ingest.quarantine import (
    add_rejected,
    check_rows_are_whole,
    open_quarantine,
    write_rejected,
)
from airflow_provider_megadiff.jobs.ingest.units import open_input
from airflow_provider_megadiff.jobs.load import ingest_job, load_ingest_job
from airflow_provider_megadiff.jobs.session import Run, start
from airflow_provider_megadiff.jobs.write import open_sink, write_rows
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.pipeline import plan
from airflow_provider_megadiff.pipeline.base import Context, PlannedStep, StepCounts
from airflow_provider_megadiff.pipeline.run import ROWS, Counts, Pipeline, Stage, only
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.ingest import IngestJob
from airflow_provider_megadiff.spec.job_files import JobFile, fill_in
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.summary import Skips
from airflow_provider_megadiff.stores.sink import Draft, Overlap, SinkWriter, Transaction
from airflow_provider_megadiff.values.schema import Schema

__all__ = ["IngestResult", "ingest", "load_ingest_job"]

T = TypeVar("T")


@dataclass(frozen=True)
class IngestResult:
    """What a job committed. Rows read and rejected are the source's, so a `batch` step writes fewer."""

    rows_read: int
    rows_rejected: int
    rows_written: int
    dataset: Source
    """The source that reads the output."""
    quarantine: Source | None = None
    """The source that reads the rejected rows, if the job has a quarantine."""
    format: Literal[1] = 1
    skipped: Skips = field(default_factory=dict, hash=False)
    """The files and rows that the sources left out, by cause."""

    @property
    def path(self) -> str:
        """Where the output is: its folder, or the label of a store that has none."""
        return self.dataset.location or self.dataset.label

    def to_dict(self) -> dict[str, Any]:
        names = ("format", "rows_read", "rows_rejected", "rows_written", "path")
        skipped = {cause: found.model_dump() for cause, found in self.skipped.items()}
        return {name: getattr(self, name) for name in names} | {"skipped": skipped}


def ingest(
    job: IngestJob | Mapping[str, Any] | JobFile | None = None,
    *,
    variables: Mapping[str, str] | None = None,
    now: datetime | str | None = None,
    resolve: Resolver | None = None,
    monitor: Monitor | None = None,
    **settings: object,
) -> IngestResult:
    """Run an ingest job. If it fails, the dataset that was there before stays whole.

    Args:
        job: A spec, a dict, or a job file in YAML, JSON or DIL's `.pull` format.
        variables: The values of `{{name}}` in a job file, and in derived fields.
        now: The time that derived fields see. Without a zone it is in UTC. The default is the start of the run.
        resolve: Looks up a `conn_id`.
        monitor: Hears of progress, and can cancel the run.
        settings: The job's settings, such as `source`, `steps` and `sink`. They override those of `job`.

    Raises:
        JobError: The job is wrong.
        DataError: A row is malformed or rejected. Its subclass `ValidationFailedError` means that a check failed.
        TransientError: A passing fault.
    """
    spec, clock = ingest_job(job, variables, settings), _instant(now)
    with start(spec, resolve, monitor) as run:
        sink = open_sink(run, spec.sink)
        rejects = open_quarantine(run, spec.quarantine) if spec.quarantine else None
        in_place = _check_overlap(spec, sink, rejects)
        opened, surroundings = open_input(run, spec)
        for each in filter(None, (sink, rejects)):
            each.set_window(spec.source.window or opened.reading.window)

        pipeline = plan.without_steps(spec.source, opened.view, surroundings)
        total = opened.survey.rows if opened.survey else opened.reading.rows
        for number, step in enumerate(spec.steps, 1):
            scan = partial(_scan, run, pipeline, opened.rows)
            context = Context(clock, run.resolve, scan, variables or {}, surroundings)
            pipeline = plan.with_step(pipeline, number, step, context, empty=total == 0)
        pipeline = plan.protected(_with_sink_check(pipeline, sink), quarantine=rejects is not None)

        run.monitor.begin("Ingesting", total)
        rows = opened.rows.merged() if pipeline.gathers else opened.rows
        draft, counts = _write(run, pipeline, rows, sink, rejects, in_place=in_place)
        sink.commit(draft, run.monitor)
    quarantine = spec.quarantine.as_source() if spec.quarantine else None
    return IngestResult(
        counts.read, counts.rejected, draft.rows, spec.sink.as_source(), quarantine, skipped=opened.skipped
    )


def _check_overlap(job: IngestJob, sink: Transaction[Any], rejects: Transaction[Any] | None) -> bool:
    """Refuse an output that the next run would read with the source's other files, or that would hide them.

    Returns:
        Whether the job works in place: its source is the very dataset that it replaces, which is allowed.
    """
    in_place = False
    for source in _unit_sources(job):
        for each in filter(None, (sink, rejects)):
            overlap = each.overlap_with(source)
            if overlap is Overlap.NONE:
                continue
            if each is rejects or each.previous is None or overlap is Overlap.MIXED:
                raise JobError(
                    f"{each.label} lies within the source, so the next run would read it. Write to a folder outside."
                )
            in_place = True
    return in_place


def _unit_sources(job: IngestJob) -> list[Source]:
    if not job.units or job.source.location is None:
        return [job.source]
    paths = {name: value for name, value in job.source if isinstance(value, str) and value == job.source.location}
    return [job.source.changed(**fill_in(paths, unit)) for unit in job.each_unit()]


def _instant(now: datetime | str | None) -> datetime:
    try:
        moment = datetime.fromisoformat(now) if isinstance(now, str) else now or datetime.now(UTC)
    except ValueError:
        raise JobError(
            f"'now' is {now!r}, which is no ISO 8601 time. Write one such as 2024-05-01T00:00:00Z."
        ) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _scan(
    run: Run, pipeline: Pipeline, rows: Rows, look: Callable[[Schema, pa.RecordBatch], T], source: Source | None = None
) -> list[T]:
    if source is not None:
        other = run.open(source)
        pipeline, rows = plan.without_steps(source, other.view), other.rows
    run.monitor.begin("Looking at the rows")
    task = partial(_look, replace(pipeline, rehearsal=True), look)
    return [found for split in (rows.merged() if pipeline.gathers else rows).run(task) for found in split]


def _look(pipeline: Pipeline, look: Callable[[Schema, pa.RecordBatch], T], split: Split) -> list[T]:
    return [look(pipeline.schema, batch) for batch in pipeline.run(split)]


@dataclass(frozen=True)
class _SinkCheck(PlannedStep):
    writer: SinkWriter[Any]

    def convert(self, batch: pa.RecordBatch, tally: StepCounts) -> pa.RecordBatch:
        self.writer.check(batch)
        return batch


def _with_sink_check(pipeline: Pipeline, sink: Transaction[Any]) -> Pipeline:
    """Reject the rows that the sink's schema refuses like any others, while their places are still known."""
    writer = sink.prepare(pipeline.schema)
    if not writer.can_reject_rows:
        return pipeline
    check = _SinkCheck(pipeline.schema, writer)
    return replace(pipeline, stages=(*pipeline.stages, Stage("the sink", check)))


def _write(
    run: Run,
    pipeline: Pipeline,
    rows: Rows,
    sink: Transaction[Any],
    rejects: Transaction[Any] | None,
    *,
    in_place: bool,
) -> tuple[Draft[Any], Counts]:
    """Stage the parts, check the run, and commit the quarantine."""
    if not pipeline.has_other_channels:
        draft, found = write_rows(run, sink, pipeline.schema, (rows, pipeline.run))
        counts = Counts.total(found)
        if failure := check_run(run, pipeline, counts, rows):
            raise failure
        return draft, counts
    # Several outputs come of one pass, so they wait, encrypted, until each is written or checked.
    staged, found = rows.stage(pipeline.run)
    counts = Counts.total(found)
    note = f" The rejected rows are in {rejects.label}." if rejects and counts.rejected else ""

    def commit_quarantine() -> None:
        if rejects is None or pipeline.quarantine is None:
            return
        run.monitor.begin("Writing the quarantine")
        if in_place and sink.previous:
            rejected = add_rejected(run, rejects, pipeline.quarantine, staged, sink.previous)
        else:
            rejected = write_rejected(run, rejects, pipeline.quarantine, staged)
        rejects.commit(rejected, run.monitor)

    # A fault of the job, such as a misspelt path to encrypt, must end it before the quarantine is written.
    if failure := check_run(run, pipeline, counts, staged):
        commit_quarantine()  # its rows tell why
        raise ValidationFailedError(f"{failure}{note}")
    if in_place and counts.rejected and pipeline.quarantine:
        check_rows_are_whole(pipeline.source, pipeline.quarantine)
    run.monitor.begin("Writing parts")
    draft, _ = write_rows(run, sink, pipeline.schema, (staged, partial(only, ROWS)))
    if not counts.rejected:  # a source that is empty by mistake must not empty the quarantine either
        sink.check(draft)
    commit_quarantine()
    try:
        sink.check(draft)
    except DataError as error:
        raise DataError(f"{error}{note}") from None
    return draft, counts
