"""The Arrow types of a DataFrame's columns. No JVM is started, so this is quick on every version of PySpark."""

import pyarrow as pa
import pytest
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import types as spark

from airflow_provider_megadiff.engines.spark.frames import _arrow_type
from airflow_provider_megadiff.errors import JobError

INSTANT = pa.timestamp("us", "UTC")


def struct(*names, of):
    return spark.StructType([spark.StructField(name, of) for name in names])


def convert(data_type):
    return _arrow_type(spark.StructField("v", data_type), "the frame")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (spark.DecimalType(38, 2), pa.decimal128(38, 2)),
        (spark.TimestampType(), INSTANT),
        (spark.TimestampNTZType(), pa.timestamp("us")),
        (
            spark.MapType(spark.TimestampType(), spark.ArrayType(spark.TimestampType())),
            pa.map_(INSTANT, pa.list_(INSTANT)),
        ),
        (struct("a", "A", of=spark.TimestampType()), pa.struct({"a": INSTANT, "A": INSTANT})),
        (spark.VariantType(), pa.json_()),
    ],
    ids=str,
)
def test_types_are_converted_at_any_depth(given, expected):
    assert convert(given) == expected


def test_a_user_defined_type_is_read_as_it_is_stored():
    assert convert(VectorUDT()).names == ["type", "size", "indices", "values"]


@pytest.mark.parametrize(
    "given",
    [
        spark.ArrayType(struct("a", "a", of=spark.LongType())),
        struct("a", of=spark.VariantType()),
        spark.CalendarIntervalType(),
    ],
    ids=str,
)
def test_a_type_that_would_lose_something_is_refused(given):
    with pytest.raises(JobError, match=r"'v' of the frame has the type .* cannot be read exactly"):
        convert(given)
