"""Opening the two sides of a comparison, and lining them up."""

import glob
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.crypto.keyring import load_keyring
from airflow_provider_megadiff.diff.planning.align import Alignment
from airflow_provider_megadiff.diff.planning.coercions import OTHER
from airflow_provider_megadiff.diff.planning.flatten import flatten
from airflow_provider_megadiff.diff.planning.side import Contents, PlainReader, Reader, opened
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.fs.paths import locate
from airflow_provider_megadiff.jobs.session import Input, Run
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.compare import CompareJob
from airflow_provider_megadiff.spec.files import DatasetSource, InferredSource
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.summary import SIDES, Side
from airflow_provider_megadiff.stores.base import OpenSource
from airflow_provider_megadiff.stores.dataset.source import is_dataset
from airflow_provider_megadiff.stores.view import View
from airflow_provider_megadiff.values.aliases import fold
from airflow_provider_megadiff.values.json.documents import JsonType, json_types
from airflow_provider_megadiff.values.schema import ColumnKind, Schema

_Survey = Callable[[Collection[str]], dict[str, set[JsonType]]]


@dataclass(frozen=True)
class Sides:
    """Both sides, ready to be scanned."""

    inputs: dict[Side, Input]
    contents: dict[Side, Contents]
    readers: dict[Side, Reader]
    alignment: Alignment


def open_sides(run: Run, job: CompareJob) -> Sides:
    keyring = load_keyring(job.keyring, run.resolve) if job.keyring else None
    sources: dict[Side, Source] = {"left": job.left, "right": job.right}
    plans = {side: run.plan(sources[side]) for side in sorted(SIDES, key=lambda s: _rank_for_opening(run, sources[s]))}
    planned = {side: plans[side] for side in SIDES}
    texts = {side: reading.text for side, (reading, _) in planned.items() if reading.text}

    def clear(contents: Contents) -> Contents:
        return opened(contents) if keyring else contents

    # Documents must be read before their fields are known. Refuse first what is wrong whatever they hold.
    keys_unknown = any(reading.schema.discovered and reading.schema.primary_key for reading, _ in planned.values())
    if len(texts) != 1 and not keys_unknown:
        Alignment(job, {side: clear(_declared(sources[side], planned[side][0])) for side in SIDES})
    inputs = {side: run.complete(sources[side], *planned[side]) for side in SIDES}
    contents = {side: clear(_found(inputs[side])) for side in SIDES}
    readers: dict[Side, Reader] = {side: PlainReader(inputs[side].view, keyring) for side in SIDES}
    for side, other in OTHER.items():
        if inputs[side].view.drops_marks and not texts:  # lines of text have no use for marks
            readers[side] = PlainReader(replace(inputs[side].view, drops_marks=False), keyring)
            contents[side] = replace(contents[side], marked=True, some_sets=inputs[side].some_sets)
        survey = partial(_types_as_read, inputs[side], readers[side])
        if keyring:
            contents[side] = _decrypted(contents[side], contents[other], inputs[side].view.schema, survey)
        if sources[side].window and not texts:
            contents[side] = _windowed(contents[side], contents[other], survey)
        if side in texts and sources[other].protect:  # even if that side is empty, and has no column to tag
            contents[side] = _protect_all(contents[side])
        if run.redactor.active and not texts:
            _refuse_unknown_header(run, contents[side], contents[other])
    if len(texts) == 1:
        ((side, text),) = texts.items()
        other = OTHER[side]
        job, contents[other], readers[other] = flatten(job, text, contents[side], contents[other], readers[other])
    return Sides(inputs, contents, readers, Alignment(job, contents))


def _rank_for_opening(run: Run, source: Source) -> int:
    """Put datasets first: their tags may protect a field that the other side's messages would quote."""
    if isinstance(source, InferredSource):
        place = locate(source.path, source.conn_id, run.resolve)
        return 0 if is_dataset(place) else 1 if glob.has_magic(source.path) else 2
    return 0 if isinstance(source, DatasetSource) else 2


def _declared(source: Source, reading: OpenSource) -> Contents:
    if reading.schema.discovered:
        return Contents(reading.label, Schema((), discovered=True))
    return Contents(reading.label, View.of(source, reading.schema, reading.label).schema)


def _found(source: Input) -> Contents:
    label, view, survey = source.reading.label, source.view, source.survey
    if survey is None:
        return Contents(label, view.schema, empty=source.reading.rows == 0 and not view.schema.columns)
    names = dict(zip(view.stored_names, view.schema.names, strict=True))
    return Contents(label, view.schema, {names[name]: types for name, types in survey.types.items()}, not survey.rows)


def _protect_all(contents: Contents) -> Contents:
    columns = tuple(replace(column, protected=((),)) for column in contents.schema.columns)
    return replace(contents, schema=replace(contents.schema, columns=columns))


def _refuse_unknown_header(run: Run, own: Contents, other: Contents) -> None:
    """Refuse a CSV file whose names nothing confirms: they may be a row, and no mask would find its columns."""
    names, others = (
        [column.name for column in own.schema.columns if column.kind is ColumnKind.UNTYPED],
        other.schema.names,
    )
    if names and not (set(map(fold, names)) & set(map(fold, others)) or any(map(run.redactor.is_known, names))):
        raise JobError(
            f"{own.label} has none of the columns that the job or the other side has, so the protected fields cannot "
            "be found in it. If it has no header, set 'header: false' and list its 'columns'. Else use 'rename'."
        )


def _decrypted(own: Contents, other: Contents, stored: Schema, survey: _Survey) -> Contents:
    """How text meets a document depends on the types in it, and the first survey saw only ciphertext."""
    names = [
        plain.name
        for sealed, plain in zip(stored.columns, own.schema.columns, strict=True)
        if plain.kind is ColumnKind.DOCUMENT
        and (sealed.kind is not ColumnKind.DOCUMENT or any(not tag.path for tag in sealed.encrypted))
    ]
    if not names:
        return own
    found = survey(names) if _has_text(other) else {name: set() for name in names}
    return replace(own, types={**(own.types or {}), **found})


def _windowed(own: Contents, other: Contents, survey: _Survey) -> Contents:
    """The first survey also saw the rows outside the window, whose types and fields must not sway the verdict."""
    if own.types is None:
        return own
    mixed = [name for name, types in own.types.items() if len(types) > 1] if _has_text(other) else []
    shared = {name.casefold() for name in other.schema.names}
    extra = {name for name in own.types if name.casefold() not in shared} if own.is_open and not other.is_open else ()
    if not (mixed or extra):
        return own
    found = survey({*mixed, *extra})
    columns = tuple(column for column in own.schema.columns if column.name not in extra or found[column.name])
    return replace(own, schema=replace(own.schema, columns=columns), types={**own.types, **found})


def _has_text(contents: Contents) -> bool:
    return any(
        column.kind is not ColumnKind.DOCUMENT and column.type == pa.string() for column in contents.schema.columns
    )


def _types_as_read(source: Input, reader: Reader, names: Collection[str]) -> dict[str, set[JsonType]]:
    """One more pass over some document columns, in the clear and within the window."""
    found: dict[str, set[JsonType]] = {name: set() for name in names}
    for types in source.rows.run(partial(_types_in_split, reader, names)):
        for name, kind in types:
            found[name].add(kind)
    return found


def _types_in_split(reader: Reader, names: Collection[str], split: Split) -> set[tuple[str, JsonType]]:
    return {
        (name, JsonType(code))
        for batch, _ in reader.read(split, names)
        for name in names
        for code in np.unique(json_types(batch[name])).tolist()
        if code > JsonType.NULL
    }
