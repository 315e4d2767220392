"""Opening the two sides of a comparison, and lining them up."""

import glob
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

from airflow_provider_megadiff.crypto.keyring import Keyring, load_keyring
from airflow_provider_megadiff.diff.planning.align import Alignment
from airflow_provider_megadiff.diff.planning.coercions import OTHER
from airflow_provider_megadiff.diff.planning.flatten import JoinCells, flatten
from airflow_provider_megadiff.diff.planning.side import Contents
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.jobs.compare.digest import DigestResult, narrow_by_digests
from airflow_provider_megadiff.jobs.compare.requests import check_columns_were_read, plan_sides
from airflow_provider_megadiff.jobs.inputs import Input, apply_steps, survey_input
from airflow_provider_megadiff.jobs.session import Run
from airflow_provider_megadiff.pipeline.stream import RowStream
from airflow_provider_megadiff.spec.compare import CompareJob
from airflow_provider_megadiff.spec.files import TextSource
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.summary import SIDES, Side
from airflow_provider_megadiff.stores.base import OpenSource, ScanRequest
from airflow_provider_megadiff.stores.dataset.source import is_dataset, locate_dataset
from airflow_provider_megadiff.stores.survey import DocumentStats
from airflow_provider_megadiff.stores.view import View
from airflow_provider_megadiff.values.aliases import fold
from airflow_provider_megadiff.values.json.documents import JsonType
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema


@dataclass(frozen=True)
class Sides:
    """Both sides, ready to be scanned.

    Attributes:
        inputs: The open sources.
        contents: What is known about the rows that are compared.
        streams: Give those rows: each source's own stream, then decrypted, then joined into lines, as needed.
        alignment: How the columns pair up.
        digests: What the stores showed to be equal. The inputs lack those rows.
    """

    inputs: dict[Side, Input]
    contents: dict[Side, Contents]
    streams: dict[Side, RowStream]
    alignment: Alignment
    digests: DigestResult

    def is_rare(self, side: Side, name: str) -> bool:
        """Tell whether few of a side's documents have a value in this field."""
        stats = self.inputs[side].stats
        return stats is not None and stats.is_rare(name)


def open_sides(run: Run, job: CompareJob, *, every_column: bool = False, digest: bool = False) -> Sides:
    """Open both sources, find out what they hold, and plan the comparison.

    With `every_column`, the inputs also have the columns that the job does not compare. With `digest`, they
    lack the rows that the stores show to be equal.
    """
    keyring = load_keyring(job.keyring, run.resolve) if job.keyring else None
    inputs, requests, digests = _open_inputs(run, job, keyring, every_column=every_column, digest=digest)
    texts = {side: text for side in SIDES if (text := _find_line_format(inputs[side]))}
    if not texts:  # lines of text have no use for marks
        inputs = {side: opened.with_marks() for side, opened in inputs.items()}
    contents = _describe_sides(run, inputs, keyring, texts.keys())
    joins: dict[Side, JoinCells] = {}
    if len(texts) == 1:
        ((side, text),) = texts.items()
        job, contents[OTHER[side]], joins[OTHER[side]] = flatten(job, text, contents[side], contents[OTHER[side]])
    alignment = Alignment(job, contents)
    streams = {}
    for side, opened in inputs.items():
        if side in joins:
            streams[side] = decrypt_stream(opened.stream.select(joins[side].input_names), keyring).then(joins[side])
        else:
            check_columns_were_read(opened, requests[side], alignment.plan.input_names(side))
            streams[side] = decrypt_stream(opened.stream.select(alignment.plan.input_names(side)), keyring)
    return Sides(inputs, contents, streams, alignment, digests)


def _open_inputs(
    run: Run, job: CompareJob, keyring: Keyring | None, *, every_column: bool, digest: bool
) -> tuple[dict[Side, Input], dict[Side, ScanRequest], DigestResult]:
    sources: dict[Side, Source] = {"left": job.left, "right": job.right}
    order = sorted(SIDES, key=lambda side: _rank_for_opening(run, sources[side]))
    requesting = job.model_copy(update={"fields": None, "ignore": ()}) if every_column else job
    planned, requests = plan_sides(run, requesting, {side: sources[side] for side in order}, digest=digest)
    _check_job_early(job, sources, {side: planned[side][0] for side in SIDES}, keyring)
    planned, digests = narrow_by_digests(run, job, planned) if digest else (planned, DigestResult())
    masked = [rule.path for rule in job.rules if rule.mask]
    inputs = {}
    for side, other in OTHER.items():
        surveyed = survey_input(run, sources[side], *planned[side])
        inputs[side] = apply_steps(run, surveyed, masked=[*masked, *sources[other].protect])
    return inputs, requests, digests


def _describe_sides(
    run: Run, inputs: Mapping[Side, Input], keyring: Keyring | None, text_sides: Collection[Side]
) -> dict[Side, Contents]:
    """Describe the rows of each side as they are compared. `text_sides` are those that are lines of text."""
    contents = {side: _describe(inputs[side], keyring, marked=not text_sides) for side in SIDES}
    for side, other in OTHER.items():
        contents[side] = _survey_stream(
            inputs[side], keyring, contents[side], contents[other], is_lines=bool(text_sides)
        )
        if side in text_sides and _protects_any(inputs[other].source):  # even if it is empty, and has no column to tag
            contents[side] = _protect_all(contents[side])
        if run.redactor.active and not text_sides:
            _refuse_unknown_header(run, contents[side], contents[other])
    return contents


def _check_job_early(
    job: CompareJob, sources: Mapping[Side, Source], stores: Mapping[Side, OpenSource], keyring: Keyring | None
) -> None:
    """Refuse a job that is wrong whatever the documents hold, before the long read that finds their fields."""
    has_unknown_keys = any(own.schema.discovered and own.schema.primary_key for own in stores.values())
    has_one_text = sum(own.text is not None for own in stores.values()) == 1
    has_documents = any(
        own.schema.discovered or any(column.kind is ColumnKind.DOCUMENT for column in own.schema.columns)
        for own in stores.values()
    )
    if not has_documents or has_unknown_keys or has_one_text or job.left.steps or job.right.steps:
        return
    declared = {}
    for side, store in stores.items():
        schema = Schema((), discovered=True)
        if not store.schema.discovered:
            schema = decrypt_stream(RowStream.of(View.of(sources[side], store.schema, store.label)), keyring).schema
        declared[side] = Contents(store.label, schema)
    Alignment(job, declared)


def _rank_for_opening(run: Run, source: Source) -> int:
    """Put first a side whose tags may protect a field that the other side's messages would quote.

    Datasets come first, then globs that may match some, and then tables that keep tags. A query that runs when it
    is opened comes last, since the first side may have to be opened again.
    """
    if source.reads_when_opened:
        return 4
    path = locate_dataset(source, run.resolve)
    if path is None:
        return 2 if source.keeps_tags else 3
    if source.keeps_tags or is_dataset(path):
        return 0
    return 1 if glob.has_magic(path.label) else 3


def _find_line_format(opened: Input) -> TextSource | None:
    """Return the settings of a text file, unless its steps have made a table of its lines."""
    if opened.source.steps:
        before = [(opened.source.rename.get(c.name, c.name), c.type) for c in opened.store.schema.columns]
        if before != [(column.name, column.type) for column in opened.stream.schema.columns]:
            return None
    return opened.store.text


def decrypt_stream(stream: RowStream, keyring: Keyring | None) -> RowStream:
    """Add a stage that decrypts the tagged fields, if there is a keyring."""
    if keyring is None or not any(column.encrypted for column in stream.schema.columns):
        return stream
    from airflow_provider_megadiff.pipeline.steps.decrypt import plan_all_tagged  # the ciphers are slow to import

    return stream.then(plan_all_tagged(stream.schema, keyring))


def _describe(opened: Input, keyring: Keyring | None, *, marked: bool) -> Contents:
    """Describe a side from what opening it found."""
    label, schema = opened.store.label, decrypt_stream(opened.stream, keyring).schema
    if opened.stats is None:
        return Contents(label, schema, empty=opened.store.rows == 0 and not schema.columns)
    contents = Contents(label, schema, opened.stats.types, empty=not opened.stats.rows)
    if marked and opened.store.with_marks:
        return replace(contents, marked=True, some_sets=opened.mixed_sets)
    return contents


def _survey_stream(
    opened: Input, keyring: Keyring | None, own: Contents, other: Contents, *, is_lines: bool
) -> Contents:
    """Survey a side's documents as they are compared: within the window, and decrypted.

    Opening a source surveys the stored rows. Those outside the window, and ciphertext, must not sway the verdict.
    This takes one more pass, so it reads only the columns in which the answer can change the plan: those whose types
    decide how the other side's text is read, and those that the other side lacks.
    """
    decrypted = [
        plain.name
        for stored, plain in zip(opened.stream.schema.columns, own.schema.columns, strict=True)
        if keyring and plain.kind is ColumnKind.DOCUMENT and _hides_json_type(stored)
    ]
    windowed = (own.types or {}) if opened.source.window and not is_lines else {}
    names, one_sided = set(), set()
    if any(column.holds_text for column in other.schema.columns):
        names = {*decrypted, *(name for name, types in windowed.items() if len(types) > 1)}
    if own.is_open and not other.is_open:
        shared = {name.casefold() for name in other.schema.names}
        one_sided = {name for name in windowed if name.casefold() not in shared}
    found: dict[str, set[JsonType]] = {name: set() for name in (*decrypted, *names, *one_sided)}
    if not found:
        return own
    if names or one_sided:
        stream = decrypt_stream(opened.stream.select(names | one_sided), keyring)
        found |= DocumentStats.combine(opened.rows.run(partial(stream.survey, own.label))).types
    columns = tuple(column for column in own.schema.columns if column.name not in one_sided or found[column.name])
    return replace(own, schema=replace(own.schema, columns=columns), types={**(own.types or {}), **found})


def _hides_json_type(stored: Column) -> bool:
    """Tell whether the JSON types of a column's plain values cannot be seen in its stored ones."""
    return stored.kind is not ColumnKind.DOCUMENT or any(not tag.path for tag in stored.encrypted)


def _protects_any(source: Source) -> bool:
    return bool(source.protect) or any(step.protected_paths() for step in source.steps)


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
