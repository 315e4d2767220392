"""Types are printed in the words that a job uses."""

import pyarrow as pa
import pytest

from airflow_provider_megadiff.values.type_names import format_type, parse_type


@pytest.mark.parametrize(
    "name",
    [
        *("string", "boolean", "int", "long", "int8", "uint64", "float", "double", "bytes", "uuid", "date", "json"),
        *("null", "interval", "decimal(12,2)", "decimal(60,0)", "time", "time(s)", "duration(ns)"),
        *("timestamp", "timestamp(ms)", "local_timestamp", "local_timestamp(ns)"),
        'array<record<sku: string, "unit price": map<double>>>',
    ],
)
def test_a_printed_name_is_the_one_that_a_job_writes(name):
    assert format_type(parse_type(name).arrow) == name


@pytest.mark.parametrize(
    ("data_type", "name"),
    [
        (pa.dictionary(pa.int8(), pa.large_string()), "string"),
        (pa.large_list(pa.binary(4)), "array<bytes>"),
        (pa.timestamp("ms", "Asia/Tokyo"), "timestamp(ms)"),
        (pa.map_(pa.int32(), pa.json_()), "map<int, json>"),
        (pa.dense_union([pa.field("a", pa.int64()), pa.field("b", pa.string())]), "union<long, string>"),
    ],
)
def test_the_name_describes_the_values_and_not_their_layout(data_type, name):
    assert format_type(data_type) == name
