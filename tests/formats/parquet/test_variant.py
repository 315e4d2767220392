"""VARIANT's encoding, on bytes that no writer here makes."""

from random import Random

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_megadiff import DataError
from airflow_provider_megadiff.formats.parquet.variant import decode_variants
from airflow_provider_megadiff.values.json import reference
from tests.support.damage import damage_bytes

NAMES = b"\x01\x02\x00\x01\x02ab"
ONE, TWO = b"\x0c\x01", b"\x0c\x02"


def decode(**fields):
    return decode_variants(pa.record_batch({"v": [{"metadata": NAMES} | fields]}))["v"][0].as_py()


def test_the_members_of_an_object_may_be_stored_in_any_order():
    assert decode(value=b"\x02\x02\x00\x01\x02\x00\x04" + TWO + ONE) == '{"a":1,"b":2}'


@pytest.mark.parametrize(
    "fields",
    [
        {"value": b"\x02\x02\x00\x00\x00\x02\x04" + ONE + TWO},
        {"value": ONE, "metadata": b"\x02\x00\x00"},
        {"value": b"\x44" + (2**62).to_bytes(8, "little")},
        {"value": ONE, "typed_value": 2},
        {"value": ONE, "typed_value": {"a": {"value": TWO}}},
    ],
    ids=["a name twice", "a later version", "no time of day", "two values", "a number with fields"],
)
def test_what_the_specification_forbids_is_refused(fields):
    with pytest.raises(DataError, match="damaged VARIANT"):
        decode(**fields)


def test_a_struct_of_strings_with_the_same_names_is_no_variant():
    assert decode(metadata="a", value="b") == {"metadata": "a", "value": "b"}


def test_damaged_bytes_give_a_document_or_a_clear_error(tmp_path):
    mixed = "[1::variant, 2.5::variant, 'é'::variant, DATE '2024-01-02'::variant, {'a': [TIME '01:02:03']}::variant]"
    rows = f"select 1::variant v union all select 2::variant union all select {mixed}::variant"
    duckdb.execute(f"copy ({rows}) to '{tmp_path}/a.parquet'")
    stored = pq.read_table(tmp_path / "a.parquet")["v"][2].as_py()
    random, decoded = Random(1), []
    for _ in range(500):
        part = random.choice(["metadata", "value", "value"])
        try:
            decoded.append(decode(**stored | {part: damage_bytes(random, stored[part])}))
        except DataError:
            continue
    assert len(decoded) > 50
    assert list(map(reference.canonical, decoded)) == decoded
