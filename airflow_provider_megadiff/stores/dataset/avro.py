"""Parts as Avro, in a schema that is inferred from the columns or given by the sink."""

import io
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import BinaryIO, cast

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.formats.avro import container
from airflow_provider_megadiff.formats.avro.decode import decode_blocks, parse_row_schema
from airflow_provider_megadiff.formats.avro.encode import encode, encode_sparse_records, join_pieces, wrap_as_json
from airflow_provider_megadiff.formats.avro.inference import Json, infer_schema
from airflow_provider_megadiff.formats.avro.lumos import add_marks
from airflow_provider_megadiff.formats.avro.nodes import Node, SchemaError, parse_schema
from airflow_provider_megadiff.formats.avro.sink_schema import conform_to_record, load_schema
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.limits import MAX_RECORD_BYTES
from airflow_provider_megadiff.spec.sinks import AvroSink, DatasetSink
from airflow_provider_megadiff.stores.dataset.formats import Encoder, Write
from airflow_provider_megadiff.stores.dataset.storage import Storage, common_substitute
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.bad_rows import BadRows, reject_rows
from airflow_provider_megadiff.values.inference import InferredType
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.parse.nested import from_texts
from airflow_provider_megadiff.values.paths import Segment
from airflow_provider_megadiff.values.schema import ColumnKind, Schema
from airflow_provider_megadiff.values.tables import batch_of

_WIDER = {
    **dict.fromkeys([pa.int8(), pa.int16(), pa.uint8(), pa.uint16()], pa.int32()),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.time64("ns"): pa.string(),
}


def _substitute(data_type: pa.DataType) -> pa.DataType:
    data_type = common_substitute(data_type)
    if pa.types.is_map(data_type):
        return pa.map_(pa.string(), data_type.item_type)
    if pa.types.is_timestamp(data_type) and data_type.tz:
        return pa.timestamp(data_type.unit, "UTC")
    return _WIDER.get(data_type, data_type)


class _Encoder(Encoder):
    def __init__(self, storage: Storage, avro_schema: Json, sink: AvroSink) -> None:
        super().__init__(storage)
        self._record = parse_schema(avro_schema)
        fields: dict[Segment, str] = dict(zip(storage.schema.names, self._record.names, strict=True))
        keys = storage.schema.primary_key if "primary_key" in sink.marks else ()
        deltas = storage.schema.delta if "delta" in sink.marks else ()
        self._avro_schema = add_marks(
            avro_schema, *({(fields.get(first, first), *inner) for first, *inner in paths} for paths in (keys, deltas))
        )
        self._codec = sink.codec

    @contextmanager
    def writing(self, file: BinaryIO) -> Iterator[Write]:
        writer = container.ContainerWriter(file, self._avro_schema, self._codec)
        yield lambda batch: writer.write(self._records(batch))

    @abstractmethod
    def _fields(self, batch: pa.RecordBatch) -> list[pa.Array]:
        """Return the values for each field of the record."""

    def _records(self, batch: pa.RecordBatch) -> pa.Array:
        records = self._encode_fields(self._fields(batch), batch.num_rows)
        large = arrays.to_flags(pc.greater(pc.binary_length(records), MAX_RECORD_BYTES))
        reject_rows(large, "*", f"the row is larger than the limit of {MAX_RECORD_BYTES >> 20} MiB. Split it.")
        return records

    def _encode_fields(self, fields: list[pa.Array], rows: int) -> pa.Array:
        pieces = []
        for name, node, values in zip(self._record.names, self._record.children, fields, strict=True):
            own = encode(node, values)
            if any(piece.null_count for piece in own):
                raise BadRows(~arrays.present(join_pieces(own, rows)), name, _refusal(node))
            pieces += own
        return join_pieces(pieces, rows)


def _refusal(node: Node) -> str:
    inner = node.optional or node
    wanted = {"enum": "enum", "union": "union"}.get(inner.kind, str(inner.type))
    return (
        f"the value does not fit the Avro schema's {'' if node.nullable else 'required '}{wanted} exactly. "
        "Change the sink's 'avro_schema', or cast the field first."
    )


class _Inferred(_Encoder):
    def __init__(self, storage: Storage, top: Json, sink: AvroSink) -> None:
        self._stored = storage.stored_schema(_substitute)
        super().__init__(storage, infer_schema(self._stored, top), sink)

    def _fields(self, batch: pa.RecordBatch) -> list[pa.Array]:
        return list(self.storage.store(batch, self._stored).columns)

    def _encode_fields(self, fields: list[pa.Array], rows: int) -> pa.Array:
        records = encode_sparse_records(self._record, fields)
        return super()._encode_fields(fields, rows) if records is None else records


class _Given(_Encoder):
    can_refuse_rows = True

    def __init__(self, schema: Schema, avro_schema: Json, sink: AvroSink) -> None:
        self._schema = schema
        stored, self._positions = conform_to_record(schema, parse_schema(avro_schema))
        super().__init__(Storage(stored, {}), avro_schema, sink)

    def check(self, batch: pa.RecordBatch) -> None:
        self._records(batch)

    def convert(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = {}
        for stored, position in zip(self.storage.schema.columns, self._positions, strict=True):
            if position is not None:
                texts = column_texts(self._schema.columns[position], batch.column(position))
                is_document = stored.kind is ColumnKind.DOCUMENT
                columns[stored.name] = texts if is_document else from_texts(texts, stored.type)[0]
        return batch_of(columns, batch.num_rows)

    def _fields(self, batch: pa.RecordBatch) -> list[pa.Array]:
        fields = []
        for node, position in zip(self._record.children, self._positions, strict=True):
            if position is None:
                fields.append(pa.nulls(batch.num_rows, pa.json_()))
                continue
            column, values = self._schema.columns[position], batch.column(position)
            ready = column.kind is not ColumnKind.DOCUMENT and column.type == node.type
            fields.append(values if ready else wrap_as_json(column_texts(column, values)))
        return fields


def encoder(
    sink: DatasetSink, schema: Schema, document_types: Mapping[str, InferredType], resolve: Resolver
) -> Encoder:
    """Make an encoder for the sink's Avro schema, or for one inferred from the columns."""
    sink = cast(AvroSink, sink)
    try:
        given = load_schema(sink, resolve)
        if "fields" in given:
            return _Given(schema, given, sink)
        return _Inferred(Storage.with_types(schema, document_types), given, sink)
    except SchemaError as error:
        raise JobError(f"The sink's Avro schema cannot be used: {error}.") from None


def read(data: bytes, storage: Storage, label: str) -> Batches:
    """Yield the rows of one part."""
    file = io.BytesIO(data)
    with container.locate_errors(label):
        header = container.read_header(file)
        batches = decode_blocks(parse_row_schema(header.schema), container.blocks(file, header, 0, len(data)))
        yield from (storage.restore(batch.select(storage.read_positions)) for batch in batches)
