"""Ingest: read a source, convert its rows in one pass, check them, and commit them as a dataset."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Any, Literal, Never

import pyarrow as pa

from airflow_provider_megadiff.engines.base import Rows
from airflow_provider_megadiff.errors import DataError, JobError, ValidationFailedError
from airflow_provider_megadiff.jobs.checks import check_run
from airflow_provider_megadiff.jobs.ingest.merge import write_latest
from airflow_provider_megadiff.jobs.ingest.quarantine import (
    add_rejected,
    check_rows_are_whole,
    open_quarantine,
    write_rejected,
)
from airflow_provider_megadiff.jobs.ingest.units import open_units
from airflow_provider_megadiff.jobs.inputs import Input, number_steps, plan_steps
from airflow_provider_megadiff.jobs.load import (
    EngineLike,
    NamesLike,
    PathLike,
    Settings,
    build_job,
    pick_settings,
    read_now,
)
from airflow_provider_megadiff.jobs.session import Run, start
from airflow_provider_megadiff.jobs.snapshots import keep_windows, list_periods
from airflow_provider_megadiff.jobs.write import open_sink, write_rows
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.pipeline.base import PlannedStep, StepCounts
from airflow_provider_megadiff.pipeline.channels import ROWS, read_channel
from airflow_provider_megadiff.pipeline.plan import finish_stream
from airflow_provider_megadiff.pipeline.stream import RowStream, StreamCounts
from airflow_provider_megadiff.pipeline.unique import UniqueKey
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.base import Spec
from airflow_provider_megadiff.spec.job import IngestJob
from airflow_provider_megadiff.spec.job_files import fill_in
from airflow_provider_megadiff.spec.sinks import SinkLike
from airflow_provider_megadiff.spec.source import Source, SourceLike
from airflow_provider_megadiff.spec.steps import EncryptStep, HashStep
from airflow_provider_megadiff.spec.summary import Skips
from airflow_provider_megadiff.stores.sink import Draft, Overlap, SinkWriter, Transaction, Verification
from airflow_provider_megadiff.values.exact_cast import count_text_marks
from airflow_provider_megadiff.values.fields import FieldRef
from airflow_provider_megadiff.values.parse.decimal_marks import check_marks
from airflow_provider_megadiff.values.schema import Schema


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
    rows_superseded: int = 0
    """How many of the written rows a merge left out, because a newer version of their key won."""
    verification: Verification | None = None
    """When the written rows were read back and compared, if they were."""

    @property
    def verified(self) -> bool:
        """Whether the written rows were read back, and were those that had been sent."""
        return self.verification is not None

    @property
    def path(self) -> str:
        """Where the output is: its folder, or the label of a store that has none."""
        return self.dataset.location or self.dataset.label

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON data."""
        names = ("format", "rows_read", "rows_rejected", "rows_written", "rows_superseded", "verified", "path")
        skipped = {cause: found.model_dump() for cause, found in self.skipped.items()}
        when = {"verification": self.verification.value} if self.verification else {}
        return {name: getattr(self, name) for name in names} | when | {"skipped": skipped}


def ingest(
    job: IngestJob | Settings | PathLike | None = None,
    *,
    source: SourceLike | None = None,
    units: Mapping[str, NamesLike] | None = None,
    steps: Sequence[Spec | Settings | Callable[..., object]] | None = None,
    sink: SinkLike | None = None,
    quarantine: SinkLike | None = None,
    engine: EngineLike | None = None,
    memory_limit: int | str | None = None,
    temp_folder: PathLike | None = None,
    variables: Mapping[str, str] | None = None,
    now: datetime | str | None = None,
    resolve: Resolver | None = None,
    monitor: Monitor | None = None,
    **unknown: Never,
) -> IngestResult:
    """Read a source, convert and check its rows, and commit them to a sink. If it fails, the sink stays as it was.

    Args:
        job: A spec, a dict or a job file. The settings that are given here override its own.
        source: What to read: a path, a spec, a dict, an Arrow table or a data frame.
        units: Variables and their values. The source is read once for each combination.
        steps: The steps that convert and check the rows, in order. One may be a plain function.
        sink: Where to write.
        quarantine: Where rejected rows go. Without it, the first one fails the job.
        engine: What runs the job. The default is the embedded engine.
        memory_limit: Bytes, or a size such as "2GB". The default is half of the memory that there is.
        temp_folder: Where rows spill. The default is the system's temporary folder.
        variables: The values of `{{name}}` in a job file, and in derived fields.
        now: The time that steps see. Without a zone it is in UTC. The default is the start of the run.
        resolve: Looks up a `conn_id`, as `hooks.resolve` does in Airflow.
        monitor: Receives progress, and can cancel the run.
        **unknown: Misspelled settings. Each raises a `JobError` that suggests the right name.

    Returns:
        The counts of rows, and the source that reads the output.

    Raises:
        JobError: The job is wrong.
        DataError: The data is malformed, or a row is rejected. Its subclass `ValidationFailedError` means that a check
            failed.
        TransientError: Something failed that a retry may cure, such as a connection.
    """
    settings = pick_settings(IngestJob, locals(), unknown)
    spec, clock = build_job(IngestJob, job, variables, settings), read_now(now)
    return _run_ingest(spec, variables, clock, resolve, monitor)


def _run_ingest(
    spec: IngestJob,
    variables: Mapping[str, str] | None,
    clock: datetime,
    resolve: Resolver | None,
    monitor: Monitor | None,
) -> IngestResult:
    with start(spec, resolve, monitor) as run:
        sink = open_sink(run, spec.sink)
        rejects = open_quarantine(run, spec.quarantine) if spec.quarantine else None
        in_place = _check_overlap(spec, sink, rejects)
        opened, metadata_columns = open_units(run, spec)
        for each in filter(None, (sink, rejects)):
            each.set_window(spec.source.window or opened.store.window)

        steps = [*number_steps(spec.source.steps, "source " if spec.steps else ""), *number_steps(spec.steps)]
        stream = plan_steps(replace(run, now=clock, variables=variables or {}), opened, steps, metadata_columns)
        _refuse_unknown_header(run, spec, opened)
        stream = finish_stream(_with_sink_check(stream, sink), quarantine=rejects is not None)

        run.monitor.begin("Ingesting", opened.expected_rows)
        rows = opened.rows.as_one_split() if stream.needs_order or sink.needs_one_worker else opened.rows
        draft, counts = _write(run, stream, rows, sink, rejects, in_place=in_place)
        if spec.source.window is None:  # a window of the job's own becomes that of all its rows
            draft = keep_windows(draft, list_periods(opened.store), counts.window_runs)
        sink.commit(draft, run.monitor)
    quarantine = spec.quarantine.as_source() if spec.quarantine else None
    return IngestResult(
        counts.read,
        counts.rejected,
        draft.rows,
        spec.sink.as_source(),
        quarantine,
        skipped=opened.skipped,
        rows_superseded=sink.rows_superseded,
        verification=sink.verification,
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


def _refuse_unknown_header(run: Run, job: IngestJob, opened: Input) -> None:
    """Refuse a header that may be a row. An optional field would then seem absent, and be stored in clear."""
    steps = [*job.source.steps, *job.steps]
    if not any(isinstance(step, EncryptStep | HashStep) and step.optional for step in steps):
        return
    if opened.store.assumes_header and not any(map(run.redactor.is_known, opened.stream.schema.names)):
        raise JobError(
            f"{opened.store.label} has none of the columns that the job names, so its first line may be a row, and "
            "a protected field may be among its cells. Set 'header: true', or 'header: false' and its 'columns'."
        )


def _unit_sources(job: IngestJob) -> list[Source]:
    if not job.units or job.source.location is None:
        return [job.source]
    paths = {name: value for name, value in job.source if isinstance(value, str) and value == job.source.location}
    return [job.source.with_settings(**fill_in(paths, unit)) for unit in job.each_unit()]


@dataclass(frozen=True)
class _SinkCheck(PlannedStep):
    writer: SinkWriter[Any]

    def convert(self, batch: pa.RecordBatch, counts: StepCounts) -> pa.RecordBatch:
        self.writer.check(batch)
        for name in self.writer.fraction_columns:
            count_text_marks(self.schema[name], batch[name], counts)
        return batch

    def check(self, counts: StepCounts) -> None:
        check_marks(counts)


def _with_sink_check(stream: RowStream, sink: Transaction[Any]) -> RowStream:
    """Reject the rows that the sink's schema refuses like any others, while their places are still known."""
    schema, stream = stream.schema, replace(stream, gives_marks=sink.keeps_bytes_and_sets)
    writer = sink.prepare(schema)
    key = tuple(FieldRef(column) for column in schema.columns if column.name in sink.merge_key)
    unique = UniqueKey(key) if key and not schema.delta else None  # only a delta can say which version is to win
    if not writer.can_reject_rows and not unique:
        return stream
    return stream.then(_SinkCheck(schema, writer, unique_key=unique, accepts_marks=stream.gives_marks), "the sink")


def _write_staged(run: Run, sink: Transaction[Any], schema: Schema, staged: Rows) -> Draft[Any]:
    if sink.merge_key and schema.delta and set(sink.merge_key) <= set(schema.names):
        return write_latest(run, sink, schema, staged)
    draft, _ = write_rows(run, sink, schema, (staged, partial(read_channel, ROWS)))
    return draft


def _write(
    run: Run,
    stream: RowStream,
    rows: Rows,
    sink: Transaction[Any],
    rejects: Transaction[Any] | None,
    *,
    in_place: bool,
) -> tuple[Draft[Any], StreamCounts]:
    """Stage the parts, check the run, and commit the quarantine."""
    if not stream.has_side_outputs and not sink.merge_key:
        draft, found = write_rows(run, sink, stream.schema, (rows, stream.run))
        counts = StreamCounts.total(found)
        if failure := check_run(run, stream, counts, rows):
            raise failure
        return draft, counts
    # Several outputs come of one pass, so they wait, encrypted, until each is written or checked.
    staged, found = rows.stage(stream.run)
    counts = StreamCounts.total(found)
    note = f" The rejected rows are in {rejects.label}." if rejects and counts.rejected else ""

    def commit_quarantine() -> None:
        if rejects is None or stream.quarantine is None:
            return
        run.monitor.begin("Writing the quarantine")
        if in_place and sink.previous:
            rejected = add_rejected(run, rejects, stream.quarantine, staged, sink.previous)
        else:
            rejected = write_rejected(run, rejects, stream.quarantine, staged)
        rejects.commit(rejected, run.monitor)

    # A fault of the job, such as a misspelled path to encrypt, must end it before the quarantine is written.
    if failure := check_run(run, stream, counts, staged):
        commit_quarantine()  # its rows tell why
        raise ValidationFailedError(f"{failure}{note}")
    if in_place and counts.rejected and stream.quarantine:
        check_rows_are_whole(stream.input_schema, stream.quarantine)
    run.monitor.begin("Writing parts")
    draft = _write_staged(run, sink, stream.schema, staged)
    if not counts.rejected:  # a source that is empty by mistake must not empty the quarantine either
        sink.check(draft)
    commit_quarantine()
    try:
        sink.check(draft)
    except DataError as error:
        raise DataError(f"{error}{note}") from None
    return draft, counts
