"""List the DynamoDB tables whose names have a prefix."""

from collections.abc import Iterator

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.databases import DynamoDBSource
from airflow_provider_megadiff.stores.catalog import Catalog, CatalogRequest, TableInfo
from airflow_provider_megadiff.stores.dynamodb.encoding import TableKeys
from airflow_provider_megadiff.stores.dynamodb.service import Request, Service


def list_tables(source: DynamoDBSource, resolve: Resolver, request: CatalogRequest) -> Catalog:
    """List the tables with their keys. They are named without the prefix."""
    prefix, place = request.scope or "", source.conn_id or source.region
    label = f"DynamoDB tables {prefix}*" + (f" in {place}" if place else "")
    service = Service.of(source, resolve, label)
    tables = []
    for name in _list_names(service):
        if name.startswith(prefix):
            table = TableInfo(name.removeprefix(prefix) or name, {"table": name})
            if request.is_wanted(table.name):
                table.primary_key = _find_key(service, name)
            tables.append(table)
    return Catalog(label, tables)


def _list_names(service: Service) -> Iterator[str]:
    page: Request = {}
    while True:
        reply = service.call("list_tables", page)
        yield from reply["TableNames"]
        if "LastEvaluatedTableName" not in reply:
            return
        page = {"ExclusiveStartTableName": reply["LastEvaluatedTableName"]}


def _find_key(service: Service, name: str) -> tuple[str, ...] | None:
    try:
        return TableKeys.of(service.describe_table(name)).names
    except JobError:  # permission to scan is enough, and if the table is gone, its scan says so
        return None
