"""Decide which columns a comparison asks each of its stores for.

A column that is not read looks like nulls to the comparison, so every doubt is settled in favour of reading it.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from airflow_provider_megadiff.engines.base import Rows
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.jobs.inputs import Input
from airflow_provider_megadiff.jobs.session import Run
from airflow_provider_megadiff.spec.compare import CompareJob
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.store import Capability
from airflow_provider_megadiff.spec.summary import Side
from airflow_provider_megadiff.stores.base import FULL_SCAN, OpenSource, ScanRequest
from airflow_provider_megadiff.values.paths import is_plain_name, parse_path
from airflow_provider_megadiff.values.schema import Schema


def plan_sides(
    run: Run, job: CompareJob, sources: Mapping[Side, Source], *, digest: bool = False
) -> tuple[dict[Side, tuple[OpenSource, Rows]], dict[Side, ScanRequest]]:
    """Open the sources in this order, without reading rows, and return them with their requests.

    The second may show that the job needs more of the first, such as a tagged key. The first is then opened again.
    With `digest`, each store that can digest its rows is asked for that too.
    """
    planned: dict[Side, tuple[OpenSource, Rows]] = {}
    requests: dict[Side, ScanRequest] = {}
    for side, source in [*sources.items(), *sources.items()]:
        request = _request_for_comparing(job, source, [opened for opened, _ in planned.values()])
        request = replace(request, digest=digest and source.can(Capability.DIGEST))
        if side not in planned or _lacks_columns(source, planned[side][0].schema, requests[side], request):
            planned[side] = run.plan(source, request)
        requests[side] = request
    return planned, requests


def _lacks_columns(source: Source, schema: Schema, earlier: ScanRequest, later: ScanRequest) -> bool:
    """Tell whether a source that was opened for the earlier request may leave out a column of the later one."""
    if earlier == later or not source.can(Capability.NARROW_COLUMNS):
        return False
    return schema.discovered or not set(later.narrow(schema).names) <= set(earlier.narrow(schema).names)


def _request_for_comparing(job: CompareJob, source: Source, opened: Collection[OpenSource]) -> ScanRequest:
    """Build the request for one side.

    Args:
        job: The comparison.
        source: The side's source.
        opened: The sides that are open so far. They may have a tagged key, or be lines of text that join any column.
    """
    has_unknown_keys = job.keys is None and bool(job.left.steps or job.right.steps)
    if _needs_every_column(source) or has_unknown_keys or any(side.text for side in opened):
        return FULL_SCAN
    if job.keys is None:
        keys = {str(path[0]) for side in opened for path in side.schema.primary_key}
        keys |= {new for own in (job.left, job.right) for old, new in own.rename.items() if _is_among(old, keys)}
    else:
        keys = set(_first_names(job.keys))
    if job.fields is not None:
        return ScanRequest(columns=_stored_names(source, [*job.fields, *keys]))
    if any(rule.ignore is False for rule in job.rules):  # it may take back a part of `ignore`
        return FULL_SCAN
    needed = {*_stored_names(source, keys), *source.rename.values()}
    return ScanRequest(ignored=frozenset(n for n in job.ignore if is_plain_name(n) and not _is_among(n, needed)))


def request_for_counting(source: Source) -> ScanRequest:
    """Build the request for a side whose rows are only counted."""
    return FULL_SCAN if _needs_every_column(source) else ScanRequest(columns=_stored_names(source, []))


def count_at_store(source: Source, opened: OpenSource) -> int | None:
    """Have the store count its rows. Returns None if it cannot, or if the job would see other rows than it has."""
    if not source.can(Capability.COUNT) or opened.count is None or source.window or _needs_every_column(source):
        return None
    return opened.count()


def check_columns_were_read(opened: Input, request: ScanRequest, names: Collection[str]) -> None:
    """Stop a comparison that needs a column which was not requested, since its verdict could be wrong."""
    if not opened.source.can(Capability.NARROW_COLUMNS):
        return
    view = opened.stream.view
    read = set(request.narrow(opened.store.schema).names)
    for name, stored in zip(view.schema.names, view.stored_names, strict=True):
        if name in names and stored not in read and not request.needs(stored):
            raise RuntimeError(f"megadiff did not request a column of {opened.store.label} that it compares.")


def _needs_every_column(source: Source) -> bool:
    """Tell whether no column may be left out: a step may use any, and any may be an alias of a protected field."""
    return bool(source.steps or source.protect)


def _stored_names(source: Source, names: Iterable[str]) -> frozenset[str]:
    """Return the store's names for these columns, and for those that the source's own settings use."""
    window = _first_names([source.window.field] if source.window else [])
    return frozenset([*map(source.stored_name, [*names, *window]), *source.rename])


def _first_names(paths: Iterable[str]) -> Iterator[str]:
    """Yield the columns at which these paths may start. `a.b` may also be the name of a column."""
    for path in paths:
        yield path
        with suppress(JobError):
            yield str(parse_path(path)[0])


def _is_among(name: str, names: Iterable[str]) -> bool:
    return name.casefold() in map(str.casefold, names)
