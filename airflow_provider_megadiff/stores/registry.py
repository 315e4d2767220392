"""Open a store through the function that its spec names. A store's module is imported only when a job uses it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from airflow_provider_megadiff.errors import missing_extra
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.sinks import Sink
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.store import Capability, StoreSpec
from airflow_provider_megadiff.stores.base import FULL_SCAN, OpenSource, ScanRequest
from airflow_provider_megadiff.stores.repair import RepairTarget
from airflow_provider_megadiff.stores.sink import Transaction


@contextmanager
def open_source(source: Source, resolve: Resolver, request: ScanRequest = FULL_SCAN) -> Iterator[OpenSource]:
    """Plan the splits of a source. The caller applies `rename`, `protect`, the exact `window` and the steps."""
    if not source.can(Capability.NARROW_COLUMNS):
        request = replace(request, columns=None, ignored=frozenset())
    if source.window and request.window is None:
        stored = source.window.model_copy(update={"field": source.stored_name(source.window.field)})
        request = replace(request, window=stored)
    with _load_opener(source)(source, resolve, request) as opened:
        yield opened


def open_transaction(sink: Sink, resolve: Resolver) -> Transaction[Any]:
    """Begin a job's change to a sink."""
    transaction: Transaction[Any] = _load_opener(sink)(sink, resolve)
    return transaction


def open_repair_target(source: Source, resolve: Resolver) -> RepairTarget:
    """Look up the table of a source that has `Capability.REPAIR`."""
    target: RepairTarget = resolve_name(source.repair_opener)(source, resolve)
    return target


def _load_opener(store: StoreSpec) -> Any:
    try:
        return resolve_name(store.opener)
    except ModuleNotFoundError:
        if store.extra is None:
            raise
        raise missing_extra(store.extra, f"Opening {store.label}") from None
