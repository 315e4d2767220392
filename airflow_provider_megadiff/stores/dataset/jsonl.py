"""Parts as JSON Lines: each row is an object that has every column, in order, as canonical text."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.runtime.batches import BATCH_BYTES, Batches
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.sinks import DatasetSink
from airflow_provider_megadiff.stores.dataset.formats import Encoder, Write
from airflow_provider_megadiff.stores.dataset.storage import Storage
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.inference import InferredType
from airflow_provider_megadiff.values.json import documents
from airflow_provider_megadiff.values.json.documents import JsonType
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.json.lines import format_lines
from airflow_provider_megadiff.values.parse.nested import from_texts
from airflow_provider_megadiff.values.schema import ColumnKind, Schema
from airflow_provider_megadiff.values.tables import batch_of


class _Encoder(Encoder):
    @contextmanager
    def writing(self, file: BinaryIO) -> Iterator[Write]:
        yield lambda batch: file.writelines(format_lines(self._render_columns(batch), batch.num_rows))

    def _render_columns(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        columns = zip(self.storage.schema.columns, batch.columns, strict=True)
        return {column.name: column_texts(column, values) for column, values in columns}


def encoder(
    sink: DatasetSink, schema: Schema, document_types: Mapping[str, InferredType], resolve: Resolver
) -> Encoder:
    """Make an encoder. JSON holds documents as they are, so it needs no types for them."""
    return _Encoder(Storage(schema, {}))


def read(data: bytes, storage: Storage, label: str) -> Batches:
    """Yield the rows of one part."""
    start = 0
    while start < len(data):
        end = data.index(b"\n", min(start + BATCH_BYTES, len(data) - 1)) + 1
        chunk = np.frombuffer(data, np.uint8, end - start, start)
        ends = np.flatnonzero(chunk == ord("\n"))
        yield _rows(arrays.slices(chunk, np.append(0, ends[:-1] + 1), ends), storage, label)
        start = end


def _rows(lines: pa.Array, storage: Storage, label: str) -> pa.RecordBatch:
    members = documents.split(lines, JsonType.MAP).values
    schema, columns = storage.schema, {}
    for index in storage.read_positions:
        column = schema.columns[index]
        values = documents.nulls_as_absent(members.take(np.arange(index, len(members), len(schema.columns))))
        if column.kind is not ColumnKind.DOCUMENT:
            values, misfits = from_texts(values, column.type)
            if misfits.any():
                raise DataError(f"{label}: field {column.name!r} holds no valid {column.type}. Read the part as JSON.")
        columns[column.name] = values
    return batch_of(columns, len(lines))
