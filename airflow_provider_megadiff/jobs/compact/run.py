"""Merge increments into one dataset that has the latest version of each row."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Any, Never

import pyarrow as pa

from airflow_provider_megadiff.engines.base import Rows, Work
from airflow_provider_megadiff.jobs.compact.schema import Increment, refuse_gaps, span_windows, unite_increments
from airflow_provider_megadiff.jobs.ingest.run import IngestResult
from airflow_provider_megadiff.jobs.inputs import Input, apply_steps, survey_input
from airflow_provider_megadiff.jobs.latest import (
    KEY,
    ROW,
    Forms,
    Versions,
    candidates,
    check_forms,
    group_by_window,
    has_native_key,
    latest_versions,
    placeholders,
    refuse_to_delete,
)
from airflow_provider_megadiff.jobs.load import EngineLike, PathLike, Settings, build_job, pick_settings, read_now
from airflow_provider_megadiff.jobs.session import Run, start
from airflow_provider_megadiff.jobs.snapshots import add_windows, list_periods
from airflow_provider_megadiff.jobs.verify import Loader
from airflow_provider_megadiff.jobs.write import open_sink
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.pipeline.channels import WINDOW_COLUMN
from airflow_provider_megadiff.pipeline.stream import RowStream
from airflow_provider_megadiff.runtime.partitioning import Partition
from airflow_provider_megadiff.runtime.skipped import merge_skipped
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.job import CompactJob
from airflow_provider_megadiff.spec.sinks import SinkLike
from airflow_provider_megadiff.spec.source import Source, SourceLike, Window
from airflow_provider_megadiff.stores.base import OpenSource
from airflow_provider_megadiff.stores.dataset.globs import expand_datasets
from airflow_provider_megadiff.stores.sink import Draft, Overlap, Receipt, SinkWriter, Transaction
from airflow_provider_megadiff.stores.view import View
from airflow_provider_megadiff.values.exact_cast import count_text_marks
from airflow_provider_megadiff.values.inference import InferredType, TypeSurvey, merge_types
from airflow_provider_megadiff.values.parse.decimal_marks import check_marks
from airflow_provider_megadiff.values.row_windows import Period, WindowRun, age_order, period_of
from airflow_provider_megadiff.values.schema import Schema
from airflow_provider_megadiff.values.sparse import MIN_PACKED_COLUMNS, PACKED, read_columns, unpack


def compact(
    job: CompactJob | Settings | PathLike | None = None,
    *,
    sources: SourceLike | Sequence[SourceLike] | None = None,
    sink: SinkLike | PathLike | None = None,
    engine: EngineLike | None = None,
    memory_limit: int | str | None = None,
    temp_folder: PathLike | None = None,
    variables: Mapping[str, str] | None = None,
    now: datetime | str | None = None,
    resolve: Resolver | None = None,
    monitor: Monitor | None = None,
    **unknown: Never,
) -> IngestResult:
    """Keep one row for each primary key of the `sources`, and commit those rows to the `sink`.

    The row that is kept has the greatest deltas, then the later window, then the later source, and then the greatest
    canonical text. A job that would delete a key from the sink is refused, unless the sink has `replace`.

    Args:
        job: A spec, a dict or a job file. The settings that are given here override its own.
        sources: The increments to merge. They must be tagged with a primary key.
        sink: Where to write. It may be one of the sources. A bare path keeps the format that is there.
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
        DataError: The data is malformed, or does not fit the job.
        TransientError: Something failed that a retry may cure, such as a connection.
    """
    settings = pick_settings(CompactJob, locals(), unknown)
    spec = build_job(CompactJob, job, variables, settings)
    return _run_compaction(spec, variables, read_now(now), resolve, monitor)


def _run_compaction(
    spec: CompactJob,
    variables: Mapping[str, str] | None,
    now: datetime,
    resolve: Resolver | None,
    monitor: Monitor | None,
) -> IngestResult:
    with start(spec, resolve, monitor) as started:
        run = replace(started, now=now, variables=variables or {})
        expanded = [expand_datasets(source, run.resolve) for source in spec.sources]
        sources = [source for own, _ in expanded for source in own]
        # The sink comes first: if it is also a source, the job must not commit over rows that it never read.
        sink = open_sink(run, spec.sink)
        sink.take_defaults_from(sources[0])
        inputs, periods = _open_inputs(run, sources)
        if sink.keeps_bytes_and_sets:
            inputs = [each.with_marks() for each in inputs]
        if spec.sink.replaces_by_window:
            refuse_gaps(list(map(_describe_increment, inputs)), sink.label)
        draft, rows_read = _write(run, sink, inputs, periods, _open_guarded(run, sink, sources))
        sink.commit(draft, run.monitor)
    skipped = merge_skipped([*(own for _, own in expanded), *(each.skipped for each in inputs)])
    return IngestResult(
        rows_read,
        rows_rejected=0,
        rows_written=draft.rows,
        dataset=spec.sink.as_source(),
        skipped=skipped,
        rows_superseded=sink.rows_superseded,
        verification=sink.verification,
    )


def _open_inputs(run: Run, sources: Sequence[Source]) -> tuple[list[Input], list[Period | None]]:
    """Open the sources, and list the windows that they and their rows have, from the oldest."""
    planned = [(source, *run.plan(source)) for source in sources]
    found = {period_of(source.window or store.window) for source, store, _ in planned}
    found.update(*(list_periods(store) for _, store, _ in planned))
    periods = sorted(found, key=age_order)
    surveyed = (survey_input(run, source, *add_windows(run, store, rows, periods)) for source, store, rows in planned)
    return [apply_steps(run, opened, protect_only=False) for opened in surveyed], periods


def _open_guarded(run: Run, sink: Transaction[Any], sources: Sequence[Source]) -> tuple[OpenSource, Rows] | None:
    """Open the sink's rows as a source, if the job could delete keys from it and may not."""
    if sink.may_delete_rows or sink.previous is None or not sink.previous.has_rows:
        return None
    if any(
        source.window is None and not source.steps and sink.overlap_with(source) is Overlap.SAME for source in sources
    ):
        return None
    return run.plan(sink.previous.source)


def _write(
    run: Run,
    sink: Transaction[Any],
    inputs: list[Input],
    periods: list[Period | None],
    guarded: tuple[OpenSource, Rows] | None,
) -> tuple[Draft[Any], int]:
    """Stage the latest rows, and return them with the number of rows read."""
    increments = list(map(_describe_increment, inputs))
    schema, window = unite_increments(increments), span_windows(increments)
    key_schemas = [schema]
    if guarded:
        _check_same_key(guarded[0], schema)
        key_schemas.append(guarded[0].schema)
    _set_window(sink, window)
    native_key = has_native_key(schema.primary_key, key_schemas)
    packed = _choose_packed_columns(schema, inputs)
    windows = [periods.index(period_of(own.window)) for own in increments]
    versions = [
        Versions(schema, own.label, own.schema.names, position, windows[position], native_key, packed)
        for position, own in enumerate(increments)
    ]
    versioned = list(zip(inputs, versions, strict=True))
    writer = _prepare_writer(run, sink, schema, versioned)
    _check_decimal_marks(writer, schema, versioned)

    work: list[tuple[Rows, Work[tuple[int, Forms]]]] = [
        (each.rows, partial(candidates, each.stream, own)) for each, own in versioned
    ]
    total = sum(each.store.rows or 0 for each in inputs)
    if guarded and sink.previous:
        store, rows = guarded
        stream = RowStream.of(View.of(sink.previous.source, store.schema, store.label))
        work.append((rows, partial(placeholders, stream, replace(versions[0], label=store.label))))
        total += store.rows or 0
    run.monitor.begin("Compacting", total)
    recorded = None if periods == [period_of(window)] else periods
    loader = Loader.of(sink, writer, schema)
    task = partial(_write_latest, loader, {own.position: own.own_schema for own in versions}, recorded)
    by_input, by_partition = run.engine.shuffle(work, [KEY], task, one_worker=sink.needs_one_worker)

    read = list(chain.from_iterable(by_input))
    check_forms({form for _, forms in read for form in forms})
    if lost := sum(count for _, count in by_partition):
        raise refuse_to_delete(sink.label, f"keys that no source has (in {lost:,} of its rows)")
    return Draft(writer, [receipt for own, _ in by_partition for receipt in own]), sum(count for count, _ in read)


def _choose_packed_columns(schema: Schema, inputs: Sequence[Input]) -> tuple[str, ...]:
    """Choose the document columns that are rare in every input that has them, if there are many."""
    common = {str(path[0]) for path in (*schema.primary_key, *schema.delta)}
    for each in inputs:
        common.update(name for name in each.stream.schema.names if not (each.stats and each.stats.is_rare(name)))
    rare = tuple(name for name in schema.names if name not in common)
    return rare if len(rare) >= MIN_PACKED_COLUMNS and PACKED not in schema.names else ()


def _prepare_writer(
    run: Run, sink: Transaction[Any], schema: Schema, inputs: Sequence[tuple[Input, Versions]]
) -> SinkWriter[Any]:
    """Make the sink's writer, after a pass over the rows if it needs the types of their documents."""
    writer = sink.prepare(schema)
    if not writer.needs_document_types:
        return writer
    run.monitor.begin("Surveying documents")
    found = [each.rows.run(partial(_infer_document_types, each.stream, versions)) for each, versions in inputs]
    return sink.prepare(schema, merge_types(chain.from_iterable(found)))


def _check_decimal_marks(writer: SinkWriter[Any], schema: Schema, inputs: Sequence[tuple[Input, Versions]]) -> None:
    """Refuse text whose decimal mark the sink would have to guess. That takes a pass, if any text becomes fractions."""
    if names := [name for name in writer.fraction_columns if schema[name].type == pa.string()]:
        found = [each.rows.run(partial(_count_marks, names, each.stream, versions)) for each, versions in inputs]
        check_marks(sum(chain.from_iterable(found), Counter[str]()))


def _count_marks(names: Sequence[str], stream: RowStream, versions: Versions, split: Split) -> Counter[str]:
    counts = Counter[str]()
    types = dict.fromkeys(names, pa.string())
    for batch, _ in stream.read(split):
        for name, texts in zip(types, read_columns(versions.widen(batch), types), strict=True):
            count_text_marks(versions.schema[name], texts, counts)
    return counts


def _describe_increment(opened: Input) -> Increment:
    columns = tuple(column for column in opened.stream.schema.columns if column.name != WINDOW_COLUMN.name)
    window = opened.source.window or opened.store.window
    return Increment(opened.store.label, replace(opened.stream.schema, columns=columns), window)


def _set_window(sink: Transaction[Any], window: Window | None) -> None:
    """Let the sink's window grow, but not shrink."""
    held = sink.previous.window if sink.previous else None
    covers = held is None or (window is not None and window.start <= held.start and held.end <= window.end)
    if not covers and not sink.may_delete_rows:
        raise refuse_to_delete(sink.label, "a window that the sources do not cover")
    sink.set_window(window, includes_previous=covers)


def _check_same_key(replaced: OpenSource, schema: Schema) -> None:
    if set(replaced.schema.primary_key) != set(schema.primary_key):
        raise refuse_to_delete(replaced.label, "rows that are not tagged with the sources' primary key")


def _infer_document_types(stream: RowStream, versions: Versions, split: Split) -> dict[str, InferredType]:
    survey = TypeSurvey(versions.schema)
    for batch, _ in versions.read(stream, split):
        survey.add(versions.widen(batch))
    return survey.finish()


def _write_latest(
    loader: Loader[Any], inputs: Mapping[int, Schema], periods: Sequence[Period | None] | None, partition: Partition
) -> tuple[list[Receipt], int]:
    """Write the latest row of each key in the partition.

    Args:
        loader: Stages the rows.
        inputs: By position, each input's own columns.
        periods: The job's windows by rank. None if every row has the window of the whole output.
        partition: The candidates for some of the keys.

    Returns:
        The receipts, and the number of placeholders that no source had a row for.
    """
    lost = 0

    def kept() -> Iterable[pa.RecordBatch]:
        nonlocal lost
        for batch in latest_versions(inputs, partition):
            partition.workspace.monitor.check()
            lost += batch[ROW].null_count
            if not lost:
                yield batch

    def write(batches: Iterable[pa.RecordBatch]) -> list[Receipt]:
        return loader.write(rows for batch in batches for rows in unpack(batch, loader.schema.types))

    if periods is None:
        return write(pa.RecordBatch.from_struct_array(batch[ROW]) for batch in kept()), lost
    grouped = group_by_window(kept())
    receipts = write(rows for _, rows in grouped)
    runs = (WindowRun(periods[rank], len(rows)) for rank, rows in grouped)
    return loader.writer.record_windows(receipts, runs), lost
