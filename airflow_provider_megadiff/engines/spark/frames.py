"""Read a Spark DataFrame or query as a source."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa
from pyspark import TaskContext
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import (
    ArrayType,
    DataType,
    MapType,
    StructField,
    StructType,
    TimestampType,
    UserDefinedType,
    VariantType,
)

from airflow_provider_megadiff.engines.spark.executor import SplitReader, StreamedSplit
from airflow_provider_megadiff.engines.spark.failures import first_line
from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.runtime.batches import coalesce
from airflow_provider_megadiff.runtime.spill_cipher import SpillCipher
from airflow_provider_megadiff.spec.spark import SparkSource
from airflow_provider_megadiff.stores.base import OpenSource
from airflow_provider_megadiff.values.schema import Schema
from airflow_provider_megadiff.values.tables import check_names, plain_batch, schema_of
from airflow_provider_megadiff.values.types import walk

_DECLARED_TYPE = "__CHAR_VARCHAR_TYPE_STRING"


def open_frame(session: SparkSession, source: SparkSource) -> tuple[OpenSource, DataFrame, SplitReader]:
    """Open a Spark source. It lists no splits, since each partition of the DataFrame is one."""
    label = source.label
    try:
        frame = source.to_frame(session)
        fields = frame.schema.fields
    except PySparkException as error:
        raise JobError(f"Spark cannot plan {label}: {first_line(error)}") from None
    check_names([field.name for field in fields], label)
    names = [f"c{index}" for index in range(len(fields))]  # to Spark, names that differ in case are the same
    arrow = pa.schema([(field.name, _arrow_type(field, label)) for field in fields])
    schema = schema_of(arrow, label)
    frame = frame.toDF(*names).selectExpr(*map(_expression, names, fields))
    return OpenSource(label, schema, ()), frame, _Partitions(label, arrow, schema)


def _expression(name: str, field: StructField) -> str:
    if isinstance(field.dataType, VariantType):
        return f"to_json({name}) AS {name}"
    padded = field.metadata.get(_DECLARED_TYPE, field.dataType.simpleString()).startswith("char(")
    return f"rtrim({name}) AS {name}" if padded else name


def _arrow_type(field: StructField, label: str) -> pa.DataType:
    if isinstance(field.dataType, VariantType):
        return pa.json_()
    try:
        arrow = _convert_type(field.dataType)
    except PySparkException:
        arrow = None
    # Spark sends a variant inside another value, or a geometry, as a struct of its internal bytes.
    structs = [] if arrow is None else [inner for _, inner in walk(arrow) if pa.types.is_struct(inner)]
    if arrow is None or any(_repeats_a_name(struct) or any(map(_is_internal, struct)) for struct in structs):
        raise JobError(
            f"The column {field.name!r} of {label} has the type {field.dataType.simpleString()}, which cannot be read "
            "exactly. Cast it, or convert it with to_json."
        )
    return arrow


def _convert_type(data_type: DataType) -> pa.DataType:
    """Convert a Spark type to Arrow's, with instants in UTC.

    PySpark converts only the other scalars, because its releases differ in how they are told the time zone.
    """
    match data_type:
        case TimestampType():
            return pa.timestamp("us", "UTC")
        case ArrayType():
            return pa.list_(_convert_type(data_type.elementType))
        case MapType():
            return pa.map_(_convert_type(data_type.keyType), _convert_type(data_type.valueType))
        case StructType():
            return pa.struct([(field.name, _convert_type(field.dataType)) for field in data_type.fields])
        case UserDefinedType():
            return _convert_type(data_type.sqlType())
        case _:
            return to_arrow_type(data_type)


def _repeats_a_name(struct: pa.StructType) -> bool:
    return len({member.name for member in struct}) < len(struct)


def _is_internal(member: pa.Field) -> bool:
    return not {b"variant", b"geometry", b"geography"}.isdisjoint(member.metadata or ())


@dataclass(frozen=True)
class _Partitions:
    label: str
    arrow: pa.Schema
    schema: Schema

    def __call__(self, cipher: SpillCipher, given: Iterable[pa.RecordBatch]) -> Iterator[StreamedSplit]:
        context = TaskContext.get()
        assert context is not None
        number = context.partitionId()
        yield StreamedSplit(
            number, _PartitionLocations(f"{self.label}, partition {number}"), map(self._to_plain, coalesce(given))
        )

    def _to_plain(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        for name, column in zip(self.arrow.names, batch.columns, strict=True):
            try:
                column.validate(full=True)
            except pa.ArrowInvalid:  # Spark and Hive let a string hold any bytes
                cause = f"The column {name!r} of {self.label} holds text that is not UTF-8."
                raise DataError(f"{cause} Cast it to BINARY, or fix it with make_valid_utf8.") from None
        # Instants come labelled with the session's time zone.
        return plain_batch(batch.rename_columns(self.arrow.names).cast(self.arrow), self.schema)


@dataclass(frozen=True)
class _PartitionLocations:
    partition: str

    def location(self, row: int) -> str:
        return f"{self.partition}, row {row + 1}"
