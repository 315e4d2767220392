import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.values.type_names import parse_type


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" INTEGER ", pa.int32()),
        ("decimal( 12, 2 )", pa.decimal128(12, 2)),
        ("decimal(40)", pa.decimal256(40, 0)),
        ("timestamp", pa.timestamp("us", "UTC")),
        ("local_timestamp(NS)", pa.timestamp("ns")),
        ("time(ms)", pa.time32("ms")),
        ("epoc", pa.int64()),
        ("map<string, list<long not null>>", pa.map_(pa.string(), pa.list_(pa.int64()))),
        (
            'record<"a, b": enum(x, "y z"), Not: int>',
            pa.struct({"a, b": pa.string(), "Not": pa.int32()}),
        ),
        ("array<record<a: union<int, string>>>", pa.json_()),
    ],
)
def test_types(text, expected):
    assert parse_type(text).arrow == expected


def test_rules_that_arrow_cannot_state_are_kept():
    record = parse_type("record<a: enum(x, Y) NOT NULL, b: epoch_s>")
    assert (record.required, record.members["a"].required, record.members["a"].symbols) == (False, True, ("x", "Y"))
    assert record.members["b"].epoch_unit == "s"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lnog", "Did you mean 'long'"),
        ("", "expected a type, but found the end"),
        ("decimal", r"decimal\(12,2\)"),
        ("decimal(2,3)", r"decimal\(12,2\)"),
        ("decimal(²)", r"decimal\(12,2\)"),
        ("decimal(12", r"expected '\)'"),
        ("timestamp(3)", "s, ms, us or ns"),
        ("map<long, long>", "only the type of the values"),
        ("record<a: int, a: int>", "same name"),
        ('record<"\\ud800": int>', "well-formed name"),
        ('record<"\\x": int>', "well-formed name"),
        ("long long", "expected the end"),
        ("array<" * 5000, "deeper than"),
    ],
)
def test_a_faulty_type_is_refused_with_the_cure(text, cause):
    with pytest.raises(JobError, match=cause):
        parse_type(text)


_pieces = ["record<a:", "array<", "map<", "union<", "enum(", "decimal(", "time(", "long", "any", " not null", "ms", "7"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from([*_pieces, *'<>(),:" \\\0']), max_size=7).map("".join))
def test_any_text_is_a_type_or_is_refused(text):
    try:
        parsed = parse_type(text)
    except JobError as error:
        assert "is not a type" in str(error)  # noqa: PT017 - either outcome is right
    else:
        assert len(pa.nulls(1, parsed.arrow)) == 1
