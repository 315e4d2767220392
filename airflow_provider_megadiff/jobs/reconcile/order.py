"""List the tables of one side in the order in which they can be loaded or repaired."""

import os
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.base import Spec
from airflow_provider_megadiff.spec.reconcile import AnyTableSet, matches_any
from airflow_provider_megadiff.stores.catalog import CatalogRequest, TableInfo, list_tables


class _OneSide(Spec):
    side: AnyTableSet


def list_parents_first(side: object, exclude: Sequence[str], resolve: Resolver) -> list[str]:
    """Name the tables of a side, each after those that it refers to. Views are left out.

    Raises:
        JobError: The side cannot be listed, or may hide tables from the login.
    """
    tables = _OneSide.parse({"side": side}, folder=os.getcwd()).side
    catalog = list_tables(tables.source, resolve, CatalogRequest(tables.scope))
    if catalog.incomplete:
        raise JobError(catalog.incomplete)
    names = _sort_by_references(table for table in catalog.tables if not table.is_view)
    return [name for name in names if not matches_any(name, tuple(exclude))]


def _sort_by_references(tables: Iterable[TableInfo]) -> list[str]:
    """Sort parents before their children. No order suits a cycle, so one of its references is passed over."""
    referred = {table.name: {key.table for key in table.foreign_keys or ()} for table in tables}
    parents = {name: sorted(referred[name] & referred.keys() - {name}) for name in sorted(referred)}
    while True:
        try:
            return list(TopologicalSorter(parents).static_order())
        except CycleError as error:
            parent, child, *_ = error.args[1]
            parents[child].remove(parent)
