"""Merging increments into one dataset that has the latest version of each row."""

import glob
import posixpath
from collections.abc import Mapping
from functools import partial

from airflow_provider_megadiff.api.ingest import IngestResult
from airflow_provider_megadiff.api.run import Input, Run, job_of, start
from airflow_provider_megadiff.api.sink import open_writer
from airflow_provider_megadiff.convert.compact import candidates, latest_rows
from airflow_provider_megadiff.convert.compact_schema import Increment, merged_schema, merged_window, oldest_first
from airflow_provider_megadiff.convert.compact_versions import KEY, Versions, check_forms
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.compact import CompactJob, SameFormatSink
from airflow_provider_megadiff.spec.files import DatasetSource, InferredSource
from airflow_provider_megadiff.spec.job_files import JobFile
from airflow_provider_megadiff.spec.monitor import Monitor
from airflow_provider_megadiff.spec.sinks import Sink
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.stores.base import Split
from airflow_provider_megadiff.stores.dataset.manifest import MANIFEST, Manifest, Part as WrittenPart
from airflow_provider_megadiff.stores.dataset.parts import PartWriter
from airflow_provider_megadiff.stores.dataset.writer import DatasetWriter, Draft
from airflow_provider_megadiff.stores.files import FilePath, list_files, locate
from airflow_provider_megadiff.stores.scratch import Part
from airflow_provider_megadiff.stores.shapes import Shape, merge_shapes, shapes_of
from airflow_provider_megadiff.stores.skipped import merge_skipped
from airflow_provider_megadiff.stores.view import View


def compact(
    job: CompactJob | Mapping[str, object] | JobFile | None = None,
    *,
    variables: Mapping[str, str] | None = None,
    resolve: Resolver | None = None,
    monitor: Monitor | None = None,
    **settings: object,
) -> IngestResult:
    """Keep one row for each primary key of the `sources`, and commit those rows to the `sink`.

    The row that is kept has the greatest deltas, then the later window, then the later source, and then the greatest
    canonical text. `job` is a spec, a dict or a job file, and `settings` add to it or override it.
    """
    spec = job_of(CompactJob, job, variables, settings)
    with start(spec, resolve, monitor) as run:
        sources = [each for source in spec.sources for each in _expanded(source, run.resolve)]
        sink = _with_format(spec.sink, sources[0], run.resolve)
        writer = open_writer(run, sink)
        in_place = any(_place(source, run.resolve) == writer.path for source in sources)
        opened = [run.open(source) for source in sources]
        draft, rows_read = _write(run, writer, opened, in_place=in_place)
        writer.commit(draft, run.monitor)
    skipped = merge_skipped(each.skipped for each in opened)
    return IngestResult(rows_read, rows_rejected=0, rows_written=draft.rows, dataset=sink.dataset, skipped=skipped)


def _expanded(source: Source, resolve: Resolver) -> list[Source]:
    """A glob stands for the datasets that it matches, by name. A folder whose first write is under way is none yet."""
    if not isinstance(source, DatasetSource | InferredSource):
        return [source]
    place = locate(source.path, source.conn_id, resolve)
    if not glob.has_magic(place.label) or place.exists():
        return [source]
    root, manifests = list_files(place / MANIFEST, None)
    prefix = source.path.removesuffix(place.label.removeprefix(root.label))
    folders = [posixpath.dirname(manifest.label.removeprefix(root.label)) for manifest in manifests]
    return [source.changed(path=prefix + folder) for folder in folders]


def _place(spec: Source | Sink, resolve: Resolver) -> FilePath | None:
    if not isinstance(spec, DatasetSource | InferredSource | Sink):
        return None
    return locate(spec.path, spec.conn_id, resolve)


def _with_format(sink: Sink, first: Source, resolve: Resolver) -> Sink:
    if not isinstance(sink, SameFormatSink):
        return sink
    files = (place / MANIFEST for spec in (sink, first) if (place := _place(spec, resolve)))
    formats = (Manifest.load(file.read_bytes(), str(file)).part_format for file in files if file.exists())
    return CompactJob.parse({"sources": first, "sink": sink.settings() | {"type": next(formats, "parquet")}}).sink


def _write(run: Run, writer: DatasetWriter, opened: list[Input], *, in_place: bool) -> tuple[Draft, int]:
    increments = [
        Increment(each.reading.label, each.view.schema, each.view.source.window or each.reading.window)
        for each in opened
    ]
    order = oldest_first(increments)
    schema = merged_schema([increments[position] for position in order])
    inputs = [(opened[position], Versions(schema, rank)) for rank, position in enumerate(order)]
    writer.set_window(merged_window(increments), extends_base=in_place)
    parts = writer.prepare(schema)
    if parts.needs_shapes:
        run.monitor.begin("Surveying documents")
        found = [each.rows.run(partial(_shapes, each.view, versions)) for each, versions in inputs]
        parts = writer.prepare(schema, merge_shapes(shapes for by_split in found for shapes in by_split))
    run.monitor.begin("Compacting", sum(each.reading.rows or 0 for each, _ in inputs))
    work = [(each.rows, partial(candidates, each.view, versions)) for each, versions in inputs]
    by_input, written = run.engine.shuffle(work, [KEY], partial(_write_latest, parts))
    read = [result for by_split in by_input for result in by_split]
    check_forms({form for _, forms in read for form in forms})
    return Draft(parts, [part for own in written for part in own]), sum(rows for rows, _ in read)


def _shapes(view: View, versions: Versions, split: Split) -> dict[str, Shape]:
    return merge_shapes(shapes_of(versions.schema, versions.widened(batch)) for batch, _ in view.read(split))


def _write_latest(parts: PartWriter, part: Part) -> list[WrittenPart]:
    return parts.write(latest_rows(parts.schema, part))
