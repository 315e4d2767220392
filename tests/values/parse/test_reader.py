"""Casts, derived fields, windows and comparisons agree on what a text means."""

import csv
import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st

from airflow_provider_megadiff import DataError, compare
from airflow_provider_megadiff.values.parse import parse_scalars
from airflow_provider_megadiff.values.parse.containers import parse_lists
from airflow_provider_megadiff.values.type_names import parse_type
from tests.support.ingest import Jobs, cast, derive, rows_of


@pytest.fixture
def jobs(tmp_path):
    return Jobs(tmp_path)


def cells(jobs, texts, name="cells.csv", **source):
    out = io.StringIO()
    csv.writer(out).writerows([("id", "v"), *enumerate(texts)])
    return {"type": "csv", "path": jobs.file(name, out.getvalue()), **source}


def table(values, data_type=None):
    return pa.table({"id": range(len(values)), "v": pa.array(values, data_type)})


def texts_like(pattern, *examples):
    texts = st.from_regex(pattern, fullmatch=True) | st.sampled_from(examples)
    return st.builds("{}{}{}".format, st.sampled_from(["", "", " "]), texts, st.sampled_from(["", "", " \t"]))


NUMBERS = texts_like(
    r"[-+]?[0-9]{1,3}([.,' ][0-9]{3}){0,2}([.,][0-9]{1,3})?(e[0-2])?", "NaN", "0.10000000000000001", "7"
)
TIMES = texts_like(
    r"(2024[-/]0?[13][-/]31|[012][12]/[012][12]/2024)( 0[0-3]:30(:00(\.5)?)?( ?pm|Z|\+05:30)?)?",
    *("1 May 2024", "0044-03-15 BC", "infinity", "9:30", "24:00:00"),
)
LISTS = texts_like(r'\{((1|1\.0|t|NULL|"1,5"|"a b")(,(2|f|" 3"))?)?\}|\[((1|"1"|1\.50|true|"y"|null)(,2)?)?\]', "null")
TEXTS = {
    **dict.fromkeys(["int16", "long", "float", "double", "decimal(12,3)"], NUMBERS),
    **dict.fromkeys(["date", "time", "timestamp", "local_timestamp(ms)"], TIMES),
    **dict.fromkeys(["array<long>", "array<string>", "array<boolean>", "array<double>", "json"], LISTS),
    "boolean": texts_like("(?i:true|false|yes|no|[tfyn012])", "on"),
    "bytes": texts_like(r"\\x[0-9a-fA-F]{0,4}|[A-D/]{2}(==|AA)", "/w=="),
    "interval": texts_like(r"(-?[12] (year|mons|day) ){0,2}[-+]?[0-9]{2}:30:00(\.5)?|P(1Y)?(-2M)?(T3H)?", "3 days"),
    "uuid": texts_like("[0aB]{8}-0000-4000-8000-000000000000", "x"),
    "record<a: long, b: date>": texts_like(r'\{"a": ?(1|"1"|"1\.000")(, "b": "2024/05/21")?\}', "{}"),
}


@pytest.mark.parametrize("to", TEXTS)
@settings(max_examples=3, deadline=None, derandomize=True)
@given(data=st.data(), mark=st.sampled_from([None, ".", ","]), zone=st.sampled_from(["Europe/Berlin", "+05:30"]))
def test_what_a_lossless_cast_accepts_equals_its_source(tmp_path_factory, to, data, mark, zone):
    """Each row that the cast rejects is missing on the right, and every other row is equal."""
    jobs = Jobs(tmp_path_factory.mktemp("cast"))
    texts = data.draw(st.lists(TEXTS[to], min_size=25, max_size=25))
    if mark is None and TEXTS[to] is NUMBERS:  # a field that mixes decimal marks is refused whole
        texts = [text for text in texts if "," not in text and text.count(".") < 2]
    source = cells(jobs, [*texts, ""], decimal_mark=mark)
    result = jobs.run(source, cast({"id": "long", "v": to}, timezone=zone), quarantine=jobs.quarantine)
    summary = compare(source, result.dataset, keys="id", timezone=zone).summary
    assert (summary.equal, summary.changed, summary.left_only) == (result.rows_written, 0, result.rows_rejected)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(
    pairs=st.lists(st.tuples(st.integers(1, 999), st.integers(0, 999)), min_size=1, max_size=5),
    to=st.sampled_from(["long", "double", "decimal(12,3)"]),
    mark=st.sampled_from(".,"),
)
def test_what_a_cast_refuses_as_ambiguous_matches_neither_reading(tmp_path_factory, pairs, to, mark):
    jobs = Jobs(tmp_path_factory.mktemp("ambiguous"))
    pairs = [(whole, 0 if to == "long" else rest) for whole, rest in pairs]
    texts = [*(f"{whole}{mark}{rest:03}" for whole, rest in pairs), "1.234.567"]
    source = cells(jobs, texts)
    with pytest.raises(DataError, match="decimal_mark"):
        jobs.run(source, cast({"v": to}))
    for scale in (1, 1000):
        readings = [*(str(Decimal(whole * 1000 + rest) / scale) for whole, rest in pairs), "1234567"]
        other = table(parse_scalars(pa.array(readings), parse_type(to).arrow))
        assert compare(source, other, keys="id").summary.changed == len(pairs)


@pytest.mark.parametrize(
    ("texts", "wrong", "right"),
    [(["1.000", "1.234.567"], [1, 1234567], [1000, 1234567]), (["1.250", "12,5"], [1.25, 12.5], [1250.0, 12.5])],
)
@pytest.mark.parametrize("rules", [[], [{"path": "v", "empty_equals_null": True}], [{"path": "v", "mask": True}]])
def test_the_sources_decimal_mark_decides(jobs, texts, wrong, right, rules):
    def documents(values):
        return jobs.source(table(values).to_pylist())

    for other in (table, documents):
        assert not compare(cells(jobs, texts), other(wrong), rules=rules).matches
        assert not compare(other(wrong), cells(jobs, texts, decimal_mark=","), rules=rules).matches
        assert compare(other(right), cells(jobs, texts, decimal_mark=","), rules=rules).matches


def test_mixed_marks_are_named_and_a_lone_point_is_a_decimal_point(jobs):
    rule = {"path": "v", "as": "number"}
    summary = compare(cells(jobs, ["1.250", "12,5"]), table(["1.25", "12.5"]), keys="id", rules=[rule]).summary
    assert (summary.equal, summary.changed) == (1, 1)
    assert any("set 'decimal_mark'" in note.coercion for note in summary.coercions)
    assert compare(cells(jobs, ["1.250", "12.5"]), table([1.25, 12.5])).matches


def test_csv_files_with_different_decimal_marks_compare_by_value(jobs):
    german = cells(jobs, ["1.250", "12,5", "n/a"], "de.csv", decimal_mark=",")
    assert compare(german, cells(jobs, ["1250", "12.5", "n/a"])).matches
    assert not compare(german, cells(jobs, ["1.250", "12.5", "n/a"])).matches


def test_the_decimal_mark_follows_the_text_through_steps_and_datasets(jobs):
    source = cells(jobs, ["1.250"], decimal_mark=",")
    copies = derive({"name": "copy", "source": "v"}, {"name": "number", "source": "copy", "type": "double"})
    stored = jobs.run(source, copies).dataset
    assert rows_of(stored)[0]["number"] == 1250
    assert jobs.rows(stored, cast({"v": "double"}))[0]["v"] == 1250
    assert jobs.rows(source, cast({"v": "double"}, decimal_mark="."))[0]["v"] == Decimal("1.25")


@pytest.mark.parametrize("text", ["2024/05/21", " 21 May 2024 "])
def test_a_date_is_read_alike_from_csv_and_json_and_by_a_window(jobs, text):
    window = {"field": "v", "start": "2024-05-20T18:30Z", "end": "2024-05-20T18:31Z", "timezone": "+05:30"}
    for source in (cells(jobs, [text]), jobs.source([{"id": 0, "v": text}])):
        assert compare(source | {"window": window}, table([date(2024, 5, 21)])).matches
        assert compare(source, table([datetime(2024, 5, 20, 18, 30, tzinfo=UTC)]), timezone="+05:30").matches


def test_a_count_since_1970_is_read_alike_everywhere(jobs):
    source = cells(jobs, ["1.714.557.600,5"], decimal_mark=",")
    expected = table([datetime(2024, 5, 1, 10, 0, 0, 500_000, UTC)])
    window = {"field": "v", "unit": "s", "start": "2024-05-01T10:00:00.5", "end": "2024-05-01T10:00:00.6"}
    assert compare(source | {"window": window}, expected, rules=[{"path": "v", "as": "timestamp", "unit": "s"}]).matches
    assert compare(jobs.run(source, cast({"v": "timestamp"}, timestamp_format="epoch_s")).dataset, expected).matches


def test_yes_is_a_boolean_wherever_one_is_asked_for_and_nowhere_else(jobs):
    source = cells(jobs, ["yes", "N", "1"])
    assert compare(source, table([True, False, True])).matches
    assert [row["v"] for row in jobs.rows(source, cast({"v": "boolean"}))] == [True, False, True]
    assert [row["v"] for row in jobs.rows(source, cast(others="infer"))] == ["yes", "N", "1"]
    in_union = jobs.rows(source, cast({"v": "union<boolean, long, string>"}))
    assert json.dumps([row["v"] for row in in_union]) == '["yes", "N", 1]'


@pytest.mark.parametrize(
    "arrow",
    [
        *(pa.int8(), pa.int32(), pa.int64(), pa.uint64(), pa.float32(), pa.bool_(), pa.binary(), pa.date32()),
        *(pa.decimal128(3, 2), pa.time32("s"), pa.time64("ns"), pa.timestamp("ms"), pa.timestamp("us", "UTC")),
        *(pa.duration("s"), pa.month_day_nano_interval(), pa.uuid(), pa.json_()),
        pa.struct({"a": pa.list_(pa.timestamp("s", "UTC")), "b": pa.map_(pa.string(), pa.int16())}),
    ],
    ids=str,
)
def test_a_cast_takes_the_type_names_that_summaries_print(arrow):
    assert parse_type(str(arrow)).arrow == arrow


@pytest.mark.parametrize("part_format", ["parquet", "avro", "jsonl"])
def test_the_largest_intervals_read_back(jobs, part_format):
    source = table([(10**9, 0, 0), (-(2**31), 2**31 - 1, -(2**63))], pa.month_day_nano_interval())
    assert compare(source, jobs.run(source, sink=jobs.sink(part_format)).dataset).matches


def test_a_malformed_array_is_not_read():
    malformed = ["{1,}", "{,1}", "{1 2}", '{"a""b"}', "{1}}", "{{1}", '{"a}', "{1},{2}"]
    assert parse_lists(pa.array(malformed)).null_count == len(malformed)


def test_documents_that_hold_only_whole_numbers_count_as_a_whole_number_column(jobs):
    def documents(*values):
        return jobs.source([{"id": row, "v": value} for row, value in enumerate(values)])

    assert compare(cells(jobs, ["1.000", "2"]), documents(1, 2), keys="id").summary.changed == 1
    assert compare(cells(jobs, ["1.000", "2"], decimal_mark="."), documents(1, 2)).matches
    assert compare(cells(jobs, ["1.000", "2.500"]), documents(1, 2.5)).matches


@pytest.mark.parametrize(
    ("text", "to"), [("\\x00ff", "bytes"), (" AP8= ", "bytes"), ("1 day", "interval"), ("2024/05/21", "date")]
)
def test_a_json_string_equals_its_cast_to_a_type_that_json_lacks(jobs, text, to):
    source = jobs.source([{"v": text}])
    assert compare(source, jobs.run(source, cast({"v": to})).dataset).matches
