"""Parquet values that Arrow's reader alone gets wrong: INT96 times, Spark's legacy calendar and variants."""

import json
import struct
from datetime import UTC, date, datetime

import duckdb
import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_megadiff import DataError, all_strings, compare

END = datetime(9999, 12, 31, 0, 0, 0, 1)
LEGACY = {"org.apache.spark.version": "3.5.0", "org.apache.spark.legacyDateTime": ""}


def shown(source):
    rows = all_strings(source).to_pylist()
    return [{name: text and json.loads(text) for name, text in row.items()} for row in rows]


def save_int96(path, columns, **options):
    pq.write_table(pa.table(columns), path, use_deprecated_int96_timestamps=True, **options)
    return path


@pytest.mark.parametrize("unit", ["us", "ns"])
def test_each_int96_field_gets_the_unit_that_holds_it(tmp_path, unit):
    fine = pa.array([[1001], None], pa.list_(pa.timestamp("ns")))
    columns = {"far": [END, datetime(2300, 1, 1)], "in": [{"list": [END]}, None], "fine": fine}
    source = {"type": "parquet", "path": save_int96(tmp_path / "a.parquet", columns), "int96_unit": unit}
    assert shown(source) == [
        {
            "far": "9999-12-31T00:00:00.000001",
            "in": {"list": ["9999-12-31T00:00:00.000001"]},
            "fine": ["1970-01-01T00:00:00.000001001"],
        },
        {"far": "2300-01-01T00:00:00", "in": None, "fine": None},
    ]


def test_one_int96_column_may_hold_both_nanoseconds_and_far_years(tmp_path):
    save_int96(tmp_path / "a.parquet", {"t": [END, datetime(1, 1, 1), None]})
    save_int96(tmp_path / "b.parquet", {"t": pa.array([-1, 1500], pa.timestamp("ns"))}, row_group_size=1)
    assert [row["t"] for row in shown(tmp_path)] == [
        "9999-12-31T00:00:00.000001",
        "0001-01-01T00:00:00",
        None,
        "1969-12-31T23:59:59.999999999",
        "1970-01-01T00:00:00.0000015",
    ]


def test_legacy_dates_are_read_as_spark_shows_them(tmp_path):
    days = pa.array([-719164, -141428, -141427, 0, None], pa.date32())
    table = pa.table({"d": days, "in": pa.StructArray.from_arrays([days], ["d"])})
    pq.write_table(table.replace_schema_metadata(LEGACY), tmp_path / "a.parquet")
    expected = ["0001-01-01", "1582-10-04", "1582-10-15", "1970-01-01", None]
    assert shown(tmp_path) == [{"d": day, "in": {"d": day}} for day in expected]


def test_avro_has_the_legacy_calendar_too(tmp_path):
    field = {"name": "d", "type": {"type": "int", "logicalType": "date"}}
    with (tmp_path / "a.avro").open("wb") as file:
        fastavro.writer(file, {"type": "record", "name": "r", "fields": [field]}, [{"d": -719164}], metadata=LEGACY)
    assert compare(tmp_path, pa.table({"d": [date(1, 1, 1)]})).matches


def test_an_early_legacy_time_is_refused_unless_it_was_written_in_utc(tmp_path):
    table = pa.table({"t": [datetime(1582, 10, 14, 12, tzinfo=UTC)]})
    pq.write_table(table.replace_schema_metadata(LEGACY), tmp_path / "a.parquet")
    with pytest.raises(DataError, match=r"a\.parquet: the column 't' has a time before 1900 in Spark's legacy"):
        shown(tmp_path)
    pq.write_table(table.replace_schema_metadata(LEGACY | {"org.apache.spark.timeZone": "UTC"}), tmp_path / "a.parquet")
    assert shown(tmp_path) == [{"t": "1582-10-04T12:00:00Z"}]


@pytest.mark.parametrize(
    "values",
    [
        {"{'a': 1, 'b': {'c': [1, 2]}}": {"a": 1, "b": {"c": [1, 2]}}, "{'a': 'x', 'z': NULL}": {"a": "x", "z": None}},
        {"[1.50, NULL]": [1.5, None], "[[true]]": [[True]], "'s'": "s", "repeat('é', 99)": "é" * 99, "NULL": None},
        {"5": 5, "6": 6, "2 ** 0.5": 2**0.5, "0.1::float": 0.1, "-9007199254740993": -9007199254740993},
        {
            "1": 1,
            "date '2024-05-01'": "2024-05-01",
            "timestamptz '2024-05-01 10:00:00.5+02'": "2024-05-01T08:00:00.5Z",
            "'\\xFF\\x00'::blob": "/wA=",
            "'00000000-0000-0000-0000-000000000001'::uuid": "00000000-0000-0000-0000-000000000001",
        },
    ],
)
def test_a_variant_is_its_document(tmp_path, values):
    query = " union all ".join(f"select {n} as n, ({value})::variant as v" for n, value in enumerate(values))
    duckdb.execute(f"copy ({query} order by n) to '{tmp_path}/a.parquet'")
    assert [row["v"] for row in shown(tmp_path)] == list(values.values())


def test_only_a_declared_variant_is_decoded_and_a_damaged_one_is_refused(tmp_path):
    table = pa.table({"v": [{"metadata": b"\x01\x00\x00", "value": b"\x03\x09"}]})
    pq.write_table(table, tmp_path / "a.parquet")
    assert shown(tmp_path) == [{"v": {"metadata": "AQAA", "value": "Awk="}}]
    declared = {"org.apache.spark.sql.parquet.row.metadata": '{"fields":[{"name":"v","type":"variant"}]}'}
    pq.write_table(table.replace_schema_metadata(declared), tmp_path / "a.parquet")
    with pytest.raises(DataError, match="the column 'v' holds a damaged VARIANT"):
        shown(tmp_path)


def test_a_map_with_optional_keys_is_refused_with_its_cause(tmp_path):
    file = tmp_path / "a.parquet"
    pq.write_table(pa.table({"m": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8()))}), file, store_schema=False)
    required, optional = (b"\x25" + struct.pack("B", repetition) + b"\x18\x03key" for repetition in (0, 2))
    file.write_bytes(file.read_bytes().replace(required, optional))
    with pytest.raises(DataError, match=r"a\.parquet has a map whose keys are declared optional"):
        shown(file)
