"""Convert a comparison's tables to Spark DataFrames."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.values.json import canonical
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.types import children

_WIDER = {pa.uint8(): pa.int16(), pa.uint16(): pa.int32(), pa.uint32(): pa.int64(), pa.uint64(): pa.decimal128(20)}


def to_frame(
    spark: SparkSession, schema: pa.Schema, parts: Sequence[Callable[[], Iterable[pa.RecordBatch]]], on_executors: bool
) -> DataFrame:
    """Make a DataFrame of these parts. With `on_executors` a task reads each when needed; else all are read now."""
    exact = pa.schema([(field.name, _spark_type(field.type)) for field in schema])
    declared = from_arrow_schema(exact, prefer_timestamp_ntz=True)

    def read(numbers: Iterable[int]) -> Iterator[pa.RecordBatch]:
        for batch in (batch for number in numbers for batch in parts[number]()):
            yield pa.record_batch(list(map(_convert_array, batch.columns, exact)), exact)

    def megadiff(given: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return read(number for batch in given for number in batch["id"].to_pylist())

    if on_executors:
        return spark.range(0, len(parts), 1, len(parts)).mapInArrow(megadiff, declared)
    table = pa.Table.from_batches(read(range(len(parts))), exact)
    return spark.createDataFrame(table if table.num_rows else [], declared)  # PySpark fails on empty timestamps


def _spark_type(data_type: pa.DataType) -> pa.DataType:
    """Return the nearest type that Spark holds exactly, which may be a string."""
    if pa.types.is_timestamp(data_type) and data_type.unit != "ns":
        return pa.timestamp("us", data_type.tz and "UTC")
    if pa.types.is_timestamp(data_type) or pa.types.is_time(data_type) or isinstance(data_type, pa.UuidType):
        return pa.string()
    if pa.types.is_nested(data_type):
        inner = [*children(data_type).values(), *([data_type.key_type] if pa.types.is_map(data_type) else [])]
        return data_type if all(_spark_type(child) == child for child in inner) else pa.string()
    if pa.types.is_duration(data_type) or pa.types.is_decimal256(data_type) or pa.types.is_null(data_type):
        return pa.string()
    if pa.types.is_fixed_size_binary(data_type):
        return pa.binary()
    return _WIDER.get(data_type, data_type)


def _convert_array(array: pa.Array, field: pa.Field) -> pa.Array:
    if field.type == pa.string() != array.type:
        return canonical.content(render(array))
    try:
        return array.cast(field.type)
    except pa.ArrowInvalid:
        raise DataError(f"The column {field.name!r} holds a time too far off for Spark. Drop it first.") from None
