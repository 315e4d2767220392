import json
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from airflow_provider_megadiff import compare
from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.values.schema import ColumnKind
from tests.support.ingest import cast, derive, rows_of, tag


def as_each_input(jobs, text):
    """One string as a CSV cell, in JSON, and in an Avro file."""
    yield 'id,v\n1,"{}"\n'.format(text.replace('"', '""'))
    yield [{"id": 1, "v": text}]
    yield jobs.run(pa.table({"id": [1], "v": [text]}), sink=jobs.sink("avro")).path + "/*.avro"


@pytest.mark.parametrize(
    ("text", "to", "settings", "expected"),
    [
        ("9007199254740993", "long", {}, 2**53 + 1),
        ("4.05278389025951e+16", "double", {}, 40527838902595104),
        ("1e3", "int", {}, 1000),
        ("-007.50", "double", {"leading_zeros": True}, Decimal("-7.5")),
        ("00", "int", {"leading_zeros": True}, 0),
        (" 12 ", "int", {}, 12),
        (" 12 ", "string", {}, " 12 "),
        ("1,234,567.50", "decimal(12,2)", {}, Decimal("1234567.5")),
        ("\N{MINUS SIGN}0.75", "double", {}, Decimal("-0.75")),
        ("12,5", "double", {}, Decimal("12.5")),
        ("1,234", "long", {"decimal_mark": "."}, 1234),
        ("1.234", "long", {"decimal_mark": ","}, 1234),
        ("1.000", "long", {"decimal_mark": "."}, 1),
        ("12.0", "long", {}, 12),
        ("-1.234,5", "double", {"decimal_mark": ","}, Decimal("-1234.5")),
        ("0.123456789", "float", {"nearest_float": True}, Decimal("0.12345679")),
        ("TRUE", "boolean", {}, True),
        ("n", "boolean", {"formats": {"v": "Y/N"}}, False),
        ("é", "bytes", {"formats": {"v": "utf-8"}}, "w6k="),
        ("25/12/2024", "date", {}, "2024-12-25"),
        ("01/02/2024", "date", {"date_format": "dd/MM/yyyy"}, "2024-02-01"),
        ("1 May 2024 3:04 pm", "timestamp", {"timezone": "Europe/Berlin"}, "2024-05-01T13:04:00Z"),
        ("2024-05-01 10:00:00.123456789", "local_timestamp(ns)", {}, "2024-05-01T10:00:00.123456789"),
        ("2024-05-01T10:00:00.1239Z", "timestamp(ms)", {"truncate_times": True}, "2024-05-01T10:00:00.123Z"),
        ("1714557600", "timestamp", {"timestamp_format": "epoch_s"}, "2024-05-01T10:00:00Z"),
        ("01:02:03", "epoch_ms", {"formats": {"V": "HH:mm:ss"}, "timezone": "+01:00"}, 123_000),
        ("9.30", "time", {"time_format": "H.mm"}, "09:30:00"),
        ("b", "enum(a, b)", {}, "b"),
        ("12", "union<boolean, long, string>", {}, 12),
        ("1x", "union<long, string>", {}, "1x"),
    ],
)
def test_text_is_read_alike_from_every_input(jobs, text, to, settings, expected):
    for source in as_each_input(jobs, text):
        (row,) = jobs.rows(source, cast({"v": to}, **settings))
        assert (row["v"], type(row["v"])) == (expected, type(expected))


@pytest.mark.parametrize(
    ("text", "to", "settings", "cure"),
    [
        ("3000000000", "int", {}, "wider type"),
        ("1.9", "long", {}, "not a whole number"),
        ("1.005", "decimal(12,2)", {}, "without losing digits"),
        ("00501", "long", {}, "leading zeros"),
        ("9007199254740993", "double", {}, "nearest_float"),
        ("40527838902595100", "double", {}, "nearest_float"),
        ("1e999", "double", {"nearest_float": True}, "more digits"),
        ("1,234", "double", {}, "two numbers. Set 'decimal_mark'"),
        ("1.000", "long", {}, "two numbers. Set 'decimal_mark'"),
        ("", "long", {}, "blank.*'null_values'"),
        (" ", "array<long>", {}, "blank.*'null_values'"),
        (" a", "enum(a, b)", {}, "not one of the symbols"),
        ("1.5", "double", {"decimal_mark": ","}, "with the decimal mark ','"),
        ("1,5", "double", {"decimal_mark": "."}, "with the decimal mark '.'"),
        ("$5", "double", {}, "not a plain number"),
        ("NaN", "decimal(4,2)", {}, "Use the type double"),
        ("oui", "boolean", {}, "Y/N"),
        ("yes", "boolean", {"formats": {"v": "true/false"}}, "Y/N"),
        ("01/02/2024", "date", {}, "two dates. Give its format"),
        ("2024-05-01 10:00", "date", {}, "truncate_times"),
        ("10:00", "timestamp", {}, "no date"),
        ("2024-05-01T10:00:00.1234567Z", "timestamp", {}, r"timestamp\(ns\)"),
        ("2024-03-31 02:30:00", "timestamp", {"timezone": "Europe/Berlin"}, "clocks skip"),
        ("1714557600", "timestamp", {}, "epoch_s"),
        ("2024-02-30", "date", {"date_format": "yyyy-MM-dd"}, "in the format 'yyyy-MM-dd'"),
        ("c", "enum(a, b)", {}, "not one of the symbols a, b"),
        ("x", "union<long, boolean>", {}, "union<long, boolean>"),
    ],
)
def test_a_value_that_does_not_fit_fails_the_job_with_its_place_and_cure(jobs, text, to, settings, cure):
    with pytest.raises(DataError, match=cure) as error:
        jobs.run(f'id,v\n1,\n2,"{text}"\n', cast({"v": to}, **settings))
    assert f"in.csv, line 3: step 1 (cast), field 'v': {json.dumps(text)} " in str(error.value)


def test_the_first_bad_row_is_named_whichever_column_it_is_in(jobs):
    with pytest.raises(DataError, match=r"line 3: step 2 \(cast\), field 'c'"):
        jobs.run("a,b,c\n1,1,1\n1,1,x\n1,x,1\nx,1,1\n", cast({"a": "int", "b": "int"}), cast({"c": "int"}))


@pytest.mark.parametrize(
    "data",
    ["id;amount\n1;12,5\n2;1.250\n", "id;amount\n1;1.234.567\n2;1.250\n", [{"amount": "12,5"}, {"amount": "1.250"}]],
)
def test_a_point_that_may_set_off_thousands_is_refused_beside_numbers_that_show_it(jobs, data):
    with pytest.raises(DataError, match="decimal_mark"):
        jobs.run(data, cast({"amount": "double"}))
    assert jobs.rows(data, cast({"amount": "double"}, decimal_mark=","))[1]["amount"] == 1250


@pytest.mark.parametrize(
    ("step", "field"),
    [
        (cast({"lines": [{"price": "double"}]}), "lines[*].price"),
        (derive({"name": "first", "type": "decimal(8,3)", "source": "lines[0].price"}), "first"),
    ],
)
def test_such_a_point_is_refused_in_nested_and_derived_fields_too(jobs, step, field):
    def orders(*prices):
        return [{"lines": [{"price": price}]} for price in prices]

    with pytest.raises(DataError, match="may be a thousands separator") as refusal:
        jobs.run(orders("12,5", "1.250"), step)
    assert f"field {field!r}" in str(refusal.value)
    assert len(jobs.rows(orders("12.5", "1.250"), step)) == 2
    assert len(jobs.rows(orders("12,5", 1.125), step)) == 2


def test_json_numbers_keep_their_point_whatever_the_decimal_mark(jobs):
    rows = jobs.rows([{"v": 1.234}, {"v": "1.234"}], cast({"v": "double"}, decimal_mark=","))
    assert rows == [{"v": Decimal("1.234")}, {"v": 1234}]


@pytest.mark.parametrize(
    ("data", "step", "settings"),
    [
        ("n,d,b\n 12 , 2024-05-01 ,true \n", cast({"n": "long", "d": "date", "b": "boolean"}), {}),
        ('"n","s"\n"","x"\n"1",""\n', cast({"n": "long"}), {"null_values": [""]}),
        ('"n","s"\n"","x"\n"1",""\n', cast(others="infer"), {}),
    ],
)
def test_what_a_cast_reads_matches_its_source(jobs, data, step, settings):
    source = jobs.source(data) | settings
    assert compare(left=source, right=jobs.run(source, step).dataset).summary.verdict == "match"


def test_a_field_derived_from_a_blank_cell_is_null(jobs):
    assert jobs.rows('a,b\n"",1\n', derive({"name": "n", "type": "long", "source": "a"}))[0]["n"] is None


ORDER = {"lines": [{"qty": "int not null", "at": "date"}], "labels": "map<long>"}


def test_nested_types_are_read_from_documents_and_from_json_in_cells(jobs):
    order = {"lines": [{"qty": "2", "at": "1.5.2024"}, None, {"qty": 3}], "labels": {"b": None, "a": 1}}
    lines = [{"qty": 2, "at": "2024-05-01"}, None, {"qty": 3, "at": None}]
    step = cast({"order": ORDER}, formats={"order.lines[*].at": "d.M.yyyy"})
    cell = json.dumps(order).replace('"', '""')
    for source in ([{"order": order}, {"order": None}], f'order\n"{cell}"\n\n'):
        assert jobs.rows(source, step) == [{"order": {"lines": lines, "labels": {"a": 1, "b": None}}}, {"order": None}]


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ({"lines": [{"qty": 1}, {"qty": 1.5}]}, r"'order.lines\[\*\].qty': 1.5 is not a whole number"),
        ({"lines": [{}]}, r"'order.lines\[\*\].qty': null is not allowed"),
        ({"lines": {"qty": 1}}, "'order.lines': .* shape of the type array"),
        ({"labels": {"a": [1]}}, r"'order.labels.\*': \[1\] does not have the shape"),
        ({"note": 1}, "'order': \"note\" is a field that the record's type does not list"),
        ("{}", "shape of the type record"),
    ],
)
def test_a_nested_misfit_rejects_just_its_row(jobs, order, message):
    data = [{"order": None}, {"order": {"lines": [{"qty": 1}]}}, {"order": order}, {"order": {}}]
    with pytest.raises(DataError, match=f"line 3: .*{message}"):
        jobs.run(data, cast({"order": ORDER}))
    result = jobs.run(data, cast({"order": ORDER}), quarantine=jobs.quarantine)
    assert (result.rows_written, [row["order"] for row in rows_of(result.quarantine)]) == (3, [order])


def test_any_leaves_part_of_a_record_as_it_is_even_if_absent(jobs):
    rest = [1, "a", {"b": None}]
    rows = jobs.rows(
        [{"v": [{"n": "1", "rest": rest}, {"rest": None}, {}]}], cast({"v": [{"n": "long", "rest": "any"}]})
    )
    assert rows == [{"v": [{"n": 1, "rest": rest}, {"n": None, "rest": None}, {"n": None}]}]


def test_typed_values_change_type_only_without_loss(jobs):
    at = datetime(2024, 5, 1, 10, tzinfo=UTC)
    table = pa.table({"n": [2**40], "f": [0.1], "g": pa.array([0.1], pa.float32()), "at": [at], "r": [{"at": at}]})
    step = cast({"g": "double", "at": "epoch_s", "r": {"at": "local_timestamp"}}, timestamp_format="dd.MM.yyyy")
    (row,) = jobs.rows(table, step)
    assert (row["g"], row["at"], row["r"]) == (
        Decimal("0.10000000149011612"),
        1714557600,
        {"at": "2024-05-01T10:00:00"},
    )
    for lossy in ({"n": "int"}, {"f": "float"}, {"at": "date"}):
        with pytest.raises(DataError, match="row 1: step 1"):
            jobs.run(table, cast(lossy))


def test_other_columns_are_kept_dropped_or_refused(jobs):
    data = "C,B,A\n1,2,3\n"
    assert jobs.schema(data, cast({"a": "int", "c": "int"})).names == ["c", "B", "a"]
    assert jobs.schema(data, cast({"a": "int", "c": "int"}, others="drop")).names == ["a", "c"]
    with pytest.raises(JobError, match="has the column 'B'"):
        jobs.run(data, cast({"a": "int", "c": "int"}, others="refuse"))
    with pytest.raises(DataError, match=r"line 2: .* field 'b': the cast does not list"):
        jobs.run([{"a": 1}, {"a": 1, "b": 2}], cast({"a": "int"}, others="refuse"))
    assert jobs.rows([{"a": {"x": 1, "y": 2}}], cast({"a": {"x": "int"}}, others="drop")) == [{"a": {"x": 1}}]


def test_a_missing_column_is_an_error_unless_allowed_or_there_are_no_rows(jobs):
    with pytest.raises(JobError, match=r"step 1 \(cast\): There is no column 'amuont'. Did you mean 'amount'"):
        jobs.run([{"amount": 1}], cast({"amuont": "int"}))
    assert jobs.rows([{"a": 1}], cast({"b": "int"}, add_missing=True)) == [{"a": 1, "b": None}]
    schema = jobs.schema([], cast({"id": "long not null"}), tag(primary_key="id", delta="at"))
    assert (schema["id"].type, schema["id"].nullable, schema.delta) == (pa.int64(), False, (("at",),))


def test_types_are_inferred_from_every_row(jobs):
    plain = "true,1,1,1,2024-05-01,2024-05-01T10:00:00Z,2024-05-01 10:00:00,,1\n" * 100
    data = f"b,n,x,code,d,t,l,none,big\n{plain}FALSE,-5,2.5,007,,,,,12345678901234567890123\n"
    schema = jobs.schema(data, cast(others="infer"))
    expected = ["bool", "int64", "double", "string", "date32[day]", "timestamp[us, tz=UTC]", "timestamp[us]"]
    assert [str(column.type) for column in schema.columns] == [*expected, "string", "string"]
    assert {column.kind for column in schema.columns} == {ColumnKind.TYPED}


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (cast({"a": "lng"}), "Did you mean 'long'"),
        (cast({"a": "decimal(12", "2)": None}), "in quotes"),
        (cast({"a": "long"}, formats={"a": "yyyy"}), "casts to no time"),
        (cast({"a": "date"}, date_format="%Y"), "strftime"),
        (cast({"a": "boolean"}, formats={"a": "Y"}), "Y/N"),
        (cast({"a": "bytes"}, formats={"a": "rot13"}), "one encoding"),
        (cast({"a.b": "long"}), "record<"),
        (cast({"a": "long", "A": "int"}), "no column 'A'"),
        (cast({"a": "date"}, timezone="PST"), "IANA"),
        (cast({"a": "date"}, timezon="UTC"), "Did you mean 'timezone'"),
        (cast(others="infer", infer_types="bytes"), "cannot be inferred"),
    ],
)
def test_a_faulty_cast_is_refused_before_any_row(jobs, step, message):
    with pytest.raises(JobError, match=message):
        jobs.run("a,b\n1,2\n", step)


def test_a_column_of_nulls_can_be_cast_to_nested_uuids(jobs):
    assert jobs.rows(pa.table({"v": pa.nulls(2)}), cast({"v": "map<array<uuid>>"})) == [{"v": None}] * 2
