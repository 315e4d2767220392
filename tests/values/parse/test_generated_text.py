"""Small parsers of text, against what generated the text."""

from decimal import Decimal

import pyarrow as pa
from hypothesis import given, strategies as st

from airflow_provider_megadiff.diff.rules.coerce import split_strings
from airflow_provider_megadiff.values.json import canonical, reference
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.parse import parse_scalars
from airflow_provider_megadiff.values.parse.decimal_marks import with_decimal_point

COUNTS = st.integers(-(2**31), 2**31 - 1)
ESCAPED = 'an,"\\\n\0é'


@given(st.lists(st.tuples(COUNTS, COUNTS, st.integers(-(2**63), 2**63 - 1))))
def test_any_interval_is_read_from_its_text(values):
    intervals = pa.array(values, pa.month_day_nano_interval())
    assert parse_scalars(canonical.content(render(intervals)), intervals.type) == intervals


@given(st.decimals(-(10**12), 10**12, places=3), st.sampled_from([".,", ".'", ",.", ", ", ",\N{NO-BREAK SPACE}"]))
def test_any_grouped_number_keeps_its_value(number, marks):
    text = f"{number:,f}".translate(str.maketrans(".,", marks))
    assert Decimal(with_decimal_point(pa.array([text]), marks[0])[0].as_py()) == number


@given(st.lists(st.text(ESCAPED), min_size=1), st.text(ESCAPED, min_size=1, max_size=2))
def test_split_cuts_the_string_and_not_its_escapes(strings, separator):
    lists = split_strings(pa.array(map(reference.string, strings), pa.string()), separator)
    assert lists.to_pylist() == [reference.dump(own.split(separator) if own else []) for own in strings]
