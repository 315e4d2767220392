"""Parts as Parquet, in only those types and names that Spark and DuckDB both read with the right values."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.sinks import DatasetSink
from airflow_provider_megadiff.stores.dataset.formats import Encoder, Write
from airflow_provider_megadiff.stores.dataset.storage import Storage, common_substitute
from airflow_provider_megadiff.values.inference import InferredType
from airflow_provider_megadiff.values.paths import Segment, Wildcard
from airflow_provider_megadiff.values.schema import Schema
from airflow_provider_megadiff.values.types import map_children

_MAX_DECIMAL_DIGITS = 38


def _substitute(data_type: pa.DataType) -> pa.DataType:
    """Use text for the types that Spark refuses, or that either reader would round."""
    data_type = common_substitute(data_type)
    if pa.types.is_struct(data_type):
        return pa.struct(zip(_distinct_names(data_type.names), (field.type for field in data_type), strict=True))
    if pa.types.is_map(data_type):
        key = _substitute_inside(Wildcard.KEY, data_type.key_type)
        return pa.map_(key, data_type.item_type)
    needs_text = (
        data_type in (pa.uuid(), pa.null())
        or pa.types.is_time(data_type)
        or (pa.types.is_timestamp(data_type) and data_type.unit == "ns")
        or (pa.types.is_decimal(data_type) and data_type.precision > _MAX_DECIMAL_DIGITS)
    )
    return pa.string() if needs_text else data_type


def _substitute_inside(_: Segment, data_type: pa.DataType) -> pa.DataType:
    return map_children(_substitute(data_type), _substitute_inside)


def _distinct_names(names: Sequence[str]) -> list[str]:
    """Number the names that differ from an earlier one only in letter case, since Spark refuses such a file."""
    given = {name.lower() for name in names}
    distinct: dict[str, str] = {}
    for name in names:
        candidate, number = name, 1
        while candidate.lower() in distinct or (number > 1 and candidate.lower() in given):
            number += 1
            candidate = f"{name}_{number}"
        distinct[candidate.lower()] = candidate
    return list(distinct.values())


class _Encoder(Encoder):
    def __init__(self, storage: Storage) -> None:
        super().__init__(storage)
        self._stored = storage.stored_schema(_substitute)

    @contextmanager
    def writing(self, file: BinaryIO) -> Iterator[Write]:
        named = zip(_distinct_names(self._stored.names), self._stored.columns, self.storage.schema.columns, strict=True)
        fields = [pa.field(name, stored.type, own.nullable or own.type == pa.null()) for name, stored, own in named]
        schema = pa.schema(fields or [("_", pa.string())])  # without a column, Parquet would forget the number of rows

        def write(batch: pa.RecordBatch) -> None:
            columns = self.storage.store(batch, self._stored).columns or [pa.nulls(batch.num_rows, pa.string())]
            writer.write_batch(pa.record_batch(columns, schema=schema))

        with pq.ParquetWriter(file, schema) as writer:
            yield write


def encoder(
    sink: DatasetSink, schema: Schema, document_types: Mapping[str, InferredType], resolve: Resolver
) -> Encoder:
    """Make an encoder that stores documents as typed values."""
    return _Encoder(Storage.with_types(schema, document_types))


def read(data: bytes, storage: Storage, label: str) -> Batches:
    """Yield the rows of one part."""
    file = pq.ParquetFile(pa.BufferReader(data))
    names = file.schema_arrow.names
    wanted = [names[position] for position in storage.read_positions]

    def read_group(group: int) -> list[pa.RecordBatch]:
        stored = file.read_row_group(group, wanted if storage.unread else None, use_threads=False)
        return [storage.restore(batch.select(wanted)) for batch in stored.to_batches()]

    for group in range(file.num_row_groups):  # each was one batch, so it fits in memory, but two may not
        yield from read_group(group)
