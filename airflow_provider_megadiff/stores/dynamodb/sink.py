"""Merge rows into a DynamoDB table. It cannot stage them, so each item is visible as soon as it is put."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import pyarrow as pa

from airflow_provider_megadiff.errors import DataError, JobError, suggest
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.runtime.concurrency import cut_into_groups, map_at_once
from airflow_provider_megadiff.runtime.retries import RetryableError, call_with_retries
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.table_sinks import DynamoDBSink
from airflow_provider_megadiff.stores.dynamodb.encoding import Item, TableKeys, decode_items, encode_items
from airflow_provider_megadiff.stores.dynamodb.service import Request, Service
from airflow_provider_megadiff.stores.dynamodb.writes import (
    MAX_GETS,
    MAX_PUT_UNITS,
    MAX_PUTS,
    ItemChangedError,
    Table,
    WriteService,
    count_units,
)
from airflow_provider_megadiff.stores.sink import Draft, SinkWriter, TaskWriter, Transaction
from airflow_provider_megadiff.stores.table_sink import check_merge_tags, check_mode
from airflow_provider_megadiff.values import arrays, deltas
from airflow_provider_megadiff.values.bad_rows import reject_rows
from airflow_provider_megadiff.values.fields import FieldRef, field_name
from airflow_provider_megadiff.values.inference import InferredType
from airflow_provider_megadiff.values.json import documents
from airflow_provider_megadiff.values.paths import Path
from airflow_provider_megadiff.values.schema import Column, Schema

_REQUESTS_AT_ONCE = 8
_ROWS_AT_ONCE = 2000
"""How many rows a task holds as Python objects, which are far larger than the rows in Arrow."""


@dataclass(frozen=True)
class Written:
    """The receipt for one task's rows, including those that lost to a newer item."""

    rows: int
    superseded: int


class _Put(NamedTuple):
    item: Item
    units: int


@dataclass(frozen=True)
class _DeltaOrder:
    """Orders the versions of an item. DynamoDB cannot: times that are spelt differently do not sort as text."""

    paths: tuple[Path, ...]
    label: str

    @property
    def attributes(self) -> list[str]:
        """The attributes that hold the deltas."""
        return list(dict.fromkeys(str(path[0]) for path in self.paths))

    def find_superseded(self, items: Sequence[Item], stored: Sequence[Item | None]) -> list[bool]:
        """Tell for each item whether the stored one is newer. One that has no delta is older than any that has."""
        batch = decode_items([*items, *(own or {} for own in stored)], self.attributes, self.label)
        versions = list(zip(*chain.from_iterable(self._rank(batch, path) for path in self.paths), strict=True))
        return [theirs > ours for ours, theirs in zip(versions[: len(items)], versions[len(items) :], strict=True)]

    def _rank(self, batch: pa.RecordBatch, path: Path) -> list[list[int]]:
        texts = documents.nulls_as_absent(documents.pick(batch.column(path[0]), path[1:]))
        found = deltas.read_deltas(texts)
        if found.invalid.any() or (found.numbers.any() and found.times.any()):
            raise DataError(
                f"{self.label}: the delta {field_name(path)!r} of a stored item cannot be compared with its row's. "
                "Both must be times, or both whole numbers. Cast the field to what the table holds, or fix the item."
            )
        return [arrays.present(texts).tolist(), *(numbers.to_pylist() for numbers in found.order)]


@dataclass(frozen=True)
class _Writer(SinkWriter[Written]):
    table: Table
    schema: Schema

    @cached_property
    def order(self) -> _DeltaOrder | None:
        """How versions are ordered, if the rows have a delta."""
        return _DeltaOrder(self.schema.delta, self.table.label) if self.schema.delta else None

    @property
    def can_reject_rows(self) -> bool:
        return True

    def open(self, origin: Split | None = None) -> "_Task":
        return _Task(self)

    def check(self, batch: pa.RecordBatch) -> None:
        for field in (FieldRef.at(self.schema, path) for path in self.schema.delta):
            found = deltas.read_deltas(field.read(batch))
            reject_rows(~found.numbers & ~found.times, field.name, f"the delta is null, or {deltas.NOT_A_DELTA}")
        encode_items(self.schema, batch, self.table.keys)

    def convert(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Return the rows as marked text, so that a set or bytes that came back as a list or a string would differ."""
        items = (
            encode_items(self.schema, rows, self.table.keys).values for rows in cut_into_groups(batch, _ROWS_AT_ONCE)
        )
        return pa.concat_batches([decode_items(own, self.schema.names, self.table.label) for own in items])

    def read_back(self, receipts: Sequence[Written], sent: Sequence[pa.RecordBatch]) -> Generator[pa.RecordBatch]:
        """Get the items by their keys. A row for which the table holds a newer version stands for itself."""
        schema = Schema(tuple(map(Column.document, self.schema.names)))
        for rows in (rows for batch in sent for rows in cut_into_groups(batch, _ROWS_AT_ONCE)):
            items = encode_items(schema, rows, self.table.keys).values
            by_group = map_at_once(self.table.get_all, cut_into_groups(items, MAX_GETS), _REQUESTS_AT_ONCE)
            stored = list(chain.from_iterable(by_group))
            if self.order:
                versions = zip(items, stored, self.order.find_superseded(items, stored), strict=True)
                stored = [ours if is_superseded else theirs for ours, theirs, is_superseded in versions]
            if found := [item for item in stored if item]:
                yield decode_items(found, schema.names, self.table.label)


class _Task(TaskWriter[Written]):
    def __init__(self, writer: _Writer) -> None:
        self._writer = writer
        self._table = writer.table
        self._rows = self._superseded = 0

    def write(self, batch: pa.RecordBatch) -> None:
        for rows in cut_into_groups(batch, _ROWS_AT_ONCE):
            items, sizes = encode_items(self._writer.schema, rows, self._table.keys)
            puts = list(map(_Put, items, map(count_units, sizes.tolist())))
            if self._writer.order:
                self._put_newer(puts, self._writer.order)
            else:
                self._put_all(puts)
            self._rows += len(puts)

    def finish(self) -> list[Written]:
        return [Written(self._rows, self._superseded)]

    def close(self) -> None:
        """Do nothing: tasks share the table's client."""

    def _put_all(self, puts: Sequence[_Put]) -> None:
        def put_group(group: Sequence[_Put]) -> None:
            self._table.put_all([put.item for put in group], sum(put.units for put in group))

        units = min(MAX_PUT_UNITS, self._table.limiter.rate)  # in one request, and in one second
        affordable = units / max(put.units for put in puts)
        map_at_once(put_group, cut_into_groups(puts, int(max(1, min(MAX_PUTS, affordable)))), _REQUESTS_AT_ONCE)

    def _put_newer(self, puts: Sequence[_Put], order: _DeltaOrder) -> None:
        """Read the stored deltas, and put each item that is not older, on the condition that they have not changed."""

        def put_if_unchanged(put: _Put, stored: Item | None) -> _Put | None:
            try:
                self._table.put_if(put.item, put.units, {name: (stored or {}).get(name) for name in order.attributes})
            except ItemChangedError:
                return put
            return None

        def attempt() -> None:
            items = [put.item for put in pending]
            stored = self._table.get_all(items, order.attributes)
            versions = zip(pending, stored, order.find_superseded(items, stored), strict=True)
            due = [(put, theirs) for put, theirs, is_superseded in versions if not is_superseded]
            self._superseded += len(pending) - len(due)
            pending[:] = filter(None, map_at_once(lambda pair: put_if_unchanged(*pair), due, _REQUESTS_AT_ONCE))
            if pending:
                raise RetryableError(f"{self._table.label}: another writer is changing the same items.")

        for group in cut_into_groups(puts, MAX_GETS):
            pending = list(group)
            call_with_retries(attempt)


class DynamoDBTransaction(Transaction[Written]):
    """One load of a table. Tasks write to the table itself, so there is nothing to publish or to undo."""

    keeps_bytes_and_sets = True

    def __init__(self, sink: DynamoDBSink, resolve: Resolver) -> None:
        self.label = sink.label
        service = WriteService.of(sink.as_source(), resolve)
        keys = TableKeys.of(service.describe_table(sink.table))
        check_mode(sink, has_rows=sink.mode is None and _has_items(service, sink.table))
        self._table = Table(service, sink.table, keys, sink.write_capacity)
        self.merge_key = keys.names
        self.needs_one_worker = sink.write_capacity is not None

    def prepare(self, schema: Schema, document_types: Mapping[str, InferredType] | None = None) -> _Writer:
        check_merge_tags(self.label, schema)
        key = ", ".join(self.merge_key)
        if schema.primary_key and set(schema.primary_key) != {(name,) for name in self.merge_key}:
            raise JobError(
                f"{self.label} has the key ({key}), but the rows are tagged with "
                f"({', '.join(map(field_name, schema.primary_key))}). Tag the table's key, or rename the fields."
            )
        for name in self.merge_key:
            if name in schema.names and schema[name].encrypted:
                raise JobError(
                    f"{self.label}: its key {name!r} is encrypted, and ciphertext differs in every run, so a second "
                    "run would add every item again. Use the step 'hash' for it."
                )
            if name not in schema.names and not schema.discovered:  # documents without it are rejected one by one
                raise JobError(
                    f"{self.label} has the key ({key}), but the rows have no column {name!r}, in that letter case. "
                    f"{suggest(name, schema.names)}"
                )
        return _Writer(self._table, schema)

    def commit(self, draft: Draft[Written], monitor: Monitor | None = None) -> None:
        self.rows_superseded = draft.superseded + sum(receipt.superseded for receipt in draft.receipts)

    def abort(self) -> None:
        """Do nothing: the items that were put stay, and a rerun puts the rest."""


def _has_items(service: Service, table: str) -> bool:
    """Look for one item. The count in the table's description is hours old."""
    request: Request = {"TableName": table, "Limit": 1, "ConsistentRead": True}
    while (reply := service.call("scan", request))["Items"] == b"[]":
        if not reply.get("LastEvaluatedKey"):
            return False
        request["ExclusiveStartKey"] = reply["LastEvaluatedKey"]
    return True
