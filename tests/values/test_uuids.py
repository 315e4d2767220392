"""Arrays of UUIDs convert as Python's own do."""

import pyarrow as pa
from hypothesis import given, strategies as st

from airflow_provider_megadiff.values.uuids import format_uuids, parse_uuids


@given(st.lists(st.none() | st.uuids()), st.integers(0, 2))
def test_text_and_back(values, offset):
    uuids = pa.array([value and value.bytes for value in values], pa.uuid())[offset:]
    texts = [value and str(value) for value in values]
    assert format_uuids(uuids).to_pylist() == texts[offset:]
    assert parse_uuids(pa.array([text and text.upper() for text in texts], pa.string())[offset:]) == uuids


def test_other_text_is_null():
    near = "00000000-0000-0000-0000-000000000000"
    assert parse_uuids(pa.array(["", near[1:], f"{near}\n", near.replace("0", "g")])).null_count == 4
