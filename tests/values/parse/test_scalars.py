"""Arrays of plain numbers, and of times in one shape, skip the regular expressions. The values must not change."""

from itertools import product

import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st

from airflow_provider_megadiff.values.parse import parse_scalars

NUMBERS = [
    *("".join(chars) for length in range(4) for chars in product("-./01", repeat=length)),
    *(text + "9" * digits for text in ("", "-", "0.", "-1.") for digits in (2, 3, 12, 13, 14, 15, 16, 18, 19)),
    *("-0.0", "-00.5", "1.100", "1.001", "127", "128", "1021", "9007199254740993", "9223372036854775808"),
]
DECIMALS = [pa.decimal128(*digits) for digits in ((4, 2), (2, 2), (38, 23), (38, 36), (3, -1))]


@pytest.mark.parametrize("to", [pa.int8(), pa.uint64(), pa.int64(), pa.float64(), *DECIMALS], ids=str)
def test_numbers(to):
    general = parse_scalars(pa.array([*NUMBERS, "other text"]), to)[:-1]
    quick = [parse_scalars(pa.array(["", text, None, "0"])[1:], to)[0] for text in NUMBERS]
    assert list(map(repr, quick)) == list(map(repr, general))


@settings(max_examples=200)
@given(
    st.sampled_from(
        ["2024-{}-{}", "2024-03-{} {}:{}:{}", "0000-01-01T10:00:00+{}:{}", "2024-03-31T{}:{}:00.{}Z", "{}:{}:{}"]
    ),
    st.lists(st.sampled_from(["00", "02", "12", "13", "23", "24", "31", "59", "60"]), min_size=4, max_size=4),
    st.sampled_from([pa.date32(), pa.time32("s"), pa.timestamp("ms"), pa.timestamp("us", "UTC")]),
)
def test_times(shape, numbers, to):
    texts = pa.array([shape.format(*["01"] * 4), None, shape.format(*numbers), "other text"])
    assert parse_scalars(texts[:-1], to, "Europe/Berlin") == parse_scalars(texts, to, "Europe/Berlin")[:-1]
