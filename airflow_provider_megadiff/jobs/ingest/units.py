"""Opening an ingest job's source, with the columns that surround its rows: unit variables and envelope values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import pyarrow as pa

from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.jobs.inputs import Input, survey_input
from airflow_provider_megadiff.jobs.session import Run
from airflow_provider_megadiff.jobs.snapshots import add_windows, list_periods
from airflow_provider_megadiff.pipeline.channels import WINDOW_COLUMN, unit_column
from airflow_provider_megadiff.pipeline.envelope import add_envelope, envelope_columns
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.runtime.skipped import merge_skipped
from airflow_provider_megadiff.runtime.splits import Split, WrappedSplit
from airflow_provider_megadiff.spec.base import given_settings
from airflow_provider_megadiff.spec.job import IngestJob
from airflow_provider_megadiff.spec.job_files import fill_in
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.stores.base import OpenSource
from airflow_provider_megadiff.values.json import reference
from airflow_provider_megadiff.values.schema import Column
from airflow_provider_megadiff.values.union import conform, union_schemas


def open_units(run: Run, job: IngestJob) -> tuple[Input, list[str]]:
    """Open the rows of all units, before any step. Also return the names of their metadata columns."""
    steps = [*job.source.steps, *job.steps]
    source, envelope = add_envelope(job.source, steps), envelope_columns(job.source, steps)
    if job.units:
        store = _all_units(run, source, list(job.each_unit()))
        rows = run.engine.rows(store.splits)
    else:
        store, rows = run.plan(source)
        store, rows = add_windows(run, store, rows, list_periods(store))
    windows = [WINDOW_COLUMN.name] if any(store.row_windows) else []
    return survey_input(run, source, store, rows), [*map(unit_column, job.units), *envelope, *windows]


def _all_units(run: Run, source: Source, units: Sequence[Mapping[str, str]]) -> OpenSource:
    if source.required_engine:
        raise JobError(f"A source of type {source.type!r} takes no 'units'. Select them all in its query.")
    texts = {name: value for name, value in given_settings(source).items() if isinstance(value, str)}
    stores = [run.plan(source.with_settings(**fill_in(texts, unit)))[0] for unit in units]
    first = stores[0]
    _check_discovered_alike(stores)
    schema = union_schemas([(store.label, store.schema) for store in stores])
    splits: list[Split] = []
    for store, unit in zip(stores, units, strict=True):
        own_types = {column.name: column.type for column in store.schema.columns}
        wider = [column for column in schema.columns if own_types.get(column.name, column.type) != column.type]
        splits += [_UnitSplit(split, unit, store.label, wider) for split in store.splits]
    # Among discovered fields they turn up like any other, and so an empty source still has no columns.
    variables = [] if schema.discovered and not schema.columns else map(unit_column, units[0])
    columns = (*schema.columns, *(Column(name, pa.string()) for name in variables))
    label = first.label if len(stores) == 1 else f"{first.label} and {len(stores) - 1} more"
    skipped = merge_skipped(store.skipped for store in stores)
    with_marks = first.with_marks and partial(_with_marks, first.with_marks)
    window = first.window if all(store.window == first.window for store in stores) else None
    schema = replace(schema, columns=columns)
    assumes_header = any(store.assumes_header for store in stores)
    return OpenSource(
        label, schema, splits, window=window, skipped=skipped, with_marks=with_marks, assumes_header=assumes_header
    )


def _with_marks(mark: Callable[[Split], Split], split: Split) -> Split:
    unit = cast(_UnitSplit, split)
    return replace(unit, split=mark(unit.split))


def _check_discovered_alike(stores: Sequence[OpenSource]) -> None:
    """Refuse documents beside declared columns. Their fields are not known yet, so no union can check them."""
    first = stores[0]
    for other in stores:
        if other.schema.discovered != first.schema.discovered and set(other.schema.names) != set(first.schema.names):
            raise DataError(
                f"Only one of {first.label} and {other.label} holds documents. Ingest these units in separate jobs."
            )


@dataclass(frozen=True)
class _UnitSplit(WrappedSplit):
    variables: Mapping[str, str]
    label: str
    wider: Sequence[Column]
    """The unit's columns whose type is wider in the union. The view adds those that the unit lacks."""

    def read(self) -> Batches:
        for batch in self.split.read():
            widened = conform(batch, self.wider, self.label)
            for field, values in zip(widened.schema, widened.columns, strict=True):
                batch = batch.set_column(batch.schema.get_field_index(field.name), field, values)
            for name, value in self.variables.items():
                batch = batch.append_column(unit_column(name), pa.repeat(reference.string(value), len(batch)))
            yield batch
