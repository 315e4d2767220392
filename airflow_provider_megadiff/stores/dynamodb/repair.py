"""Repair a DynamoDB table with one conditional request for each item. A `Row` is an item in DynamoDB JSON."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import msgspec
import pyarrow as pa

from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.monitor import current_monitor
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.runtime.concurrency import cut_into_groups, map_at_once
from airflow_provider_megadiff.runtime.splits import WrappedSplit
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.databases import DynamoDBSource
from airflow_provider_megadiff.stores.base import FULL_SCAN, OpenSource
from airflow_provider_megadiff.stores.dynamodb.encoding import Item, TableKeys, decode_items, encode_items
from airflow_provider_megadiff.stores.dynamodb.expressions import Attributes, Expressions
from airflow_provider_megadiff.stores.dynamodb.items import with_marks
from airflow_provider_megadiff.stores.dynamodb.pages import CONCURRENCY
from airflow_provider_megadiff.stores.dynamodb.requests import for_boto
from airflow_provider_megadiff.stores.dynamodb.service import Request
from airflow_provider_megadiff.stores.dynamodb.source import open_source
from airflow_provider_megadiff.stores.dynamodb.writes import MAX_GETS, ItemChangedError, Table, WriteService
from airflow_provider_megadiff.stores.repair import (
    CHANGED_SINCE,
    STORED_ROW,
    Change,
    Converted,
    Outcomes,
    RepairTarget,
    Row,
)
from airflow_provider_megadiff.values.schema import Column, Schema

_MAX_TESTS = 100
"""An expression is limited to 4 KB and 300 operators."""


def open_target(source: DynamoDBSource, resolve: Resolver) -> "DynamoDBTarget":
    """Describe a table that is to be repaired."""
    if source.index or source.filter:
        raise JobError(
            f"{source.label}: a repair writes to a whole table. Remove the right side's 'index' or 'filter'."
        )
    return DynamoDBTarget(source, resolve)


@dataclass(frozen=True)
class _WholeItems(WrappedSplit):
    """Gets the items whose keys a split finds, since a scan's batches do not tell a null from a missing attribute."""

    table: Table

    def read(self) -> Batches:
        keys = TableKeys(self.table.keys.primary)
        schema = Schema(tuple(map(Column.document, keys.names)))
        for batch in self.split.read():
            for group in cut_into_groups(batch, MAX_GETS):
                wanted = encode_items(schema, group, keys).values
                items = list(filter(None, self.table.get_all(wanted)))
                if items:
                    names = sorted({name for item in items for name in item})
                    rows = pa.array(map(msgspec.json.encode, items), pa.string())
                    yield decode_items(items, names, self.table.label).append_column(STORED_ROW, rows)


class DynamoDBTarget(RepairTarget):
    """One table. It has no transaction, so a repair that is stopped leaves some items repaired."""

    def __init__(self, source: DynamoDBSource, resolve: Resolver) -> None:
        self.label, self.name = source.label, source.table
        self._source, self._resolve = source, resolve
        self._service = WriteService.of(source, resolve)
        keys = TableKeys.of(self._service.describe_table(self.name))
        self._table = Table(self._service, self.name, keys)
        self.origin = self._service.origin
        self.primary_key = keys.names

    def check_key(self, names: Collection[str]) -> None:
        if set(names) != set(self.primary_key):
            own = " and ".join(map(repr, self.primary_key))
            raise JobError(f"{self.label}: items are written by the table's key, {own}. Give the job those 'keys'.")

    def read(self, keys: pa.Table) -> OpenSource:
        source = self._source.model_copy(update={"window": None, "consistent": True, "fields": self.primary_key})
        with open_source(source, self._resolve, FULL_SCAN) as opened:
            assert opened.fetch is not None
            splits = [_WholeItems(with_marks(split), self._table) for split in opened.fetch(keys)]
            return replace(opened, splits=splits, with_marks=None)

    def convert(self, name: str, column: Column, values: pa.Array) -> Converted:
        keys = self._table.keys
        own = TableKeys(*(tuple(key for key in some if key.name == name) for some in (keys.primary, keys.indexed)))
        items = encode_items(Schema((replace(column, name=name),)), pa.record_batch({name: values}), own).values
        stored = msgspec.json.decode(msgspec.json.encode([item.get(name) for item in items]))
        return Converted(decode_items(items, [name], self.label)[name], stored)

    def write(self, changes: Sequence[Change], record: Callable[[Outcomes], None]) -> None:
        record(map_at_once(self._write_one, changes, CONCURRENCY))

    def _write_one(self, change: Change) -> str | None:
        """Read the item again before writing, since a condition cannot rule out attributes that it does not name."""
        current_monitor().check()
        if not self._holds(change, change.before, partial=change.partial):
            return CHANGED_SINCE
        try:
            return self._send(change)
        except ItemChangedError:  # also after a request that succeeded, and was sent again since its reply was lost
            return None if self._holds(change, change.after, partial=True) else CHANGED_SINCE
        except DataError:
            return "DynamoDB refused the item, which may be too large"

    def _holds(self, change: Change, expected: Row | None, *, partial: bool) -> bool:
        [item] = self._table.get_all([_build_item(change.key)])
        if item is None or expected is None:
            return item is None and expected is None
        found = {name: value for name, value in item.items() if name in expected or not partial}
        return self._are_equal(found, _build_item(expected))

    def _are_equal(self, first: Item, second: Item) -> bool:
        texts = decode_items([{"item": {"M": item}} for item in (first, second)], ["item"], self.label)["item"]
        return bool(texts[0] == texts[1])

    def _send(self, change: Change) -> str | None:
        key, expressions = _build_item(change.key), Expressions()
        if change.before is None:
            self._table.put_if(_build_item(change.after or {}), 1, dict.fromkeys(key))
            return None
        written = change.after or {}
        expected = change.key | {name: change.before.get(name) for name in written} | change.before
        tested = dict(islice(expected.items(), _MAX_TESTS))
        request: Request = {"TableName": self.name, "Key": key}
        request["ConditionExpression"] = expressions.build_condition(_build_attributes(tested))
        if change.after is not None:
            request["UpdateExpression"] = expressions.build_update(_build_attributes(change.after))
            self._service.call("update_item", request | expressions.parameters)
            return None
        deleted = self._service.call("delete_item", request | expressions.parameters | {"ReturnValues": "ALL_OLD"})
        if self._are_equal(deleted["Attributes"], _build_item(change.before)):
            return None
        self._table.put_if(deleted["Attributes"], 1, dict.fromkeys(key))  # it gained an attribute a moment ago
        return CHANGED_SINCE


def _build_attributes(row: Row) -> Attributes:
    return {name: for_boto(value) for name, value in row.items()}


def _build_item(row: Row) -> Item:
    return {name: for_boto(value) for name, value in row.items() if value is not None}
