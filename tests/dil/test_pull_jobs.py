"""`.pull` jobs from end to end, where the conformance cases do not reach."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from airflow_provider_megadiff.errors import DataError, JobError, MegadiffError, ValidationFailedError
from airflow_provider_megadiff.jobs.ingest.run import ingest
from tests.support.dil import (
    AVRO_NORMALIZER,
    CSV_TO_JSON,
    JSON_NORMALIZER,
    LUMOS,
    TO_AVRO,
    VALIDATOR,
    avro_schema_in,
    column,
    revealed,
    rows_in,
    write_avro,
    write_pull,
)
from tests.support.docs import blocks

HEADER = {"columnHeaderIndex": 0}


@pytest.fixture
def run(tmp_path):
    """Text is a CSV file, None stands for `in.avro`, and anything else is a JSON document."""

    def rows(data, *converters, schema=None, **settings):
        name = "in.avro" if data is None else "in.csv" if isinstance(data, str) else "in.json"
        if data is not None:
            (tmp_path / name).write_text(data if isinstance(data, str) else json.dumps(data), "utf-8")
        (tmp_path / "key").write_text("password")
        properties = {
            "ms.source.uri": name,
            "data.publisher.final.dir": "out",
            "encrypt.key.loc": "key",
            "converter.classes": ",".join(converters),
            "ms.output.schema": schema or "",
        }
        ingest(write_pull(tmp_path, properties | {k.replace("__", "."): v for k, v in settings.items()}))
        return revealed(rows_in(tmp_path / "out"), "password")

    return rows


def secret(text):
    return {"$decrypts_to": text}


def record(*columns, **more):
    return {"dataType": {"type": "record", "values": list(columns), **more}}


def test_unions_bytes_enums_and_nested_times(run, tmp_path):
    schema = [
        column("u", ["int", "string"]),
        column("n", ["null", "string"]),
        column("b", "bytes"),
        column("e", "ENUM", name="choice", symbols=["YES", "NO"]),
        column("z", "null"),
        column("l", "array", items=record(column("at", "timestamp"), column("v", ["long", "boolean"], nullable=True))),
        column("m", "map", values={"dataType": {"type": "date"}, "isNullable": "true"}),
    ]
    first = {"u": "12", "n": None, "b": "é", "e": "NO", "z": None}
    data = [
        first | {"l": [{"at": "1970-01-01 00:00:01", "v": True}], "m": {"a": "1970-01-02", "b": None}},
        {"u": "x", "n": 5, "b": "", "e": "YES", "l": [{"at": "1970-01-01 00:00:00", "junk": 1}], "m": {}},
    ]
    settings = {"converter__avro__date__timezone": "PST", "converter__is__epoch__time__in__seconds": "true"}
    assert run(data, TO_AVRO, schema=schema, **settings) == [
        first | {"u": 12, "b": "é".encode(), "l": [{"at": 28801, "v": True}], "m": {"a": 115200, "b": None}},
        {"u": "x", "n": "5", "b": b"", "e": "YES", "z": None, "l": [{"at": 28800, "v": None}], "m": {}},
    ]
    assert [branch["type"] for branch in avro_schema_in(tmp_path / "out")["fields"][0]["type"]] == ["int", "string"]
    with pytest.raises(DataError, match="'e'"):
        run([data[1] | {"e": "MAYBE"}], TO_AVRO, schema=schema)


def test_without_filtering_an_undeclared_key_stays_in_json_and_fails_in_avro(run):
    settings = {"schema": [column("a", "int")], "ms__enable__schema__based__filtering": "false"}
    assert run([{"a": "1", "b": 2}], **settings) == [{"a": "1", "b": 2}]
    with pytest.raises(MegadiffError, match="'b'"):
        run([{"a": "1", "b": 2}], TO_AVRO, **settings)


def test_a_derived_field_may_use_a_filtered_or_null_column_or_an_earlier_field(run):
    fields = [
        {"name": "id", "formula": {"type": "regexp", "source": "url", "format": r"/(\d+)"}},
        {"name": "number", "formula": {"type": "integer", "source": "id"}},
        {"name": "copy", "formula": {"type": "string", "source": "note"}},
        {"name": "fixed", "formula": {"type": "boolean", "value": True}},
    ]
    schema = [column("number", "long"), column("note", "string", nullable=True)]
    [row] = run([{"url": "a/07", "note": None}], TO_AVRO, schema=schema, ms__derived__fields=fields)
    assert list(row.items()) == [("number", 7), ("note", None), ("id", "07"), ("copy", None), ("fixed", True)]


def test_inferred_columns_take_gobblins_form_and_their_default_types(run, tmp_path):
    text = "a b,zip,n,at,x@\n1,007,5,1970-01-01 00:00:01,true\n2,1,6,,false\n"
    types = {"n": "string", "at": "timestamp"}
    assert run(text, CSV_TO_JSON, TO_AVRO, ms__csv=HEADER, ms__data__default__type=types) == [
        {"a_b": 1, "zip": "007", "n": "5", "at": 1000, "x_": True},
        {"a_b": 2, "zip": "1", "n": "6", "at": None, "x_": False},
    ]
    assert avro_schema_in(tmp_path / "out")["fields"][0]["source.type"] == "int"


@pytest.mark.parametrize(
    "text",
    [
        "a@b,c d\nC:\\tmp,1\n,\n",
        "\ufeffA@B,C D\r\nC:\\tmp,1\r\n\r\n,\r\n\r\n",
        "c d;a@b\n1;C:\\tmp\n;\n",
    ],
)
def test_a_csv_file_as_people_save_it(text, run):
    schema = [column("a@b", "string"), column("c_d", "int")]
    assert run(text, CSV_TO_JSON, schema=schema, ms__csv=HEADER) == [
        {"a@b": "C:\\tmp", "c_d": 1},
        {"a@b": None, "c_d": None},
    ]


def test_declared_numbers_may_be_padded_and_a_row_that_avro_cannot_hold_is_skipped_if_empty(run):
    schema = [column("month", "int"), column("f", "float"), column("s", "string")]
    assert run("07,00.50000000001, x\n,,\n", CSV_TO_JSON, TO_AVRO, schema=schema) == [{"month": 7, "f": 0.5, "s": " x"}]


@pytest.mark.parametrize(("cell", "to"), [("1,234", "double"), ("1,234", "long"), ("1.000", "long")])
def test_a_cell_that_could_be_two_numbers_is_refused(run, cell, to):
    with pytest.raises(DataError, match="can be read as two numbers"):
        run(f'"{cell}"\n', CSV_TO_JSON, schema=[column("n", to)])


def test_the_filter_changes_no_value_and_adds_no_nested_key(run):
    schema = [column("r", "array", items=record(column("a", "int"), column("b", "int")))]
    assert run([{"r": [{"a": "1", "junk": 2}, {"b": None}]}], schema=schema) == [{"r": [{"a": "1"}, {"b": None}]}]


def test_csv_settings_are_taken_as_written_and_honoured(run):
    csv = {"fieldSeparator": "X", "quoteCharacter": "'", "keepNullString": "true", "maxFailures": 1}
    schema = [column("s", "string"), column("n", "int")]
    assert run("'aXx'X1\nnullX2\nbXbad\n", CSV_TO_JSON, schema=schema, ms__csv=csv) == [
        {"s": "aXx", "n": 1},
        {"s": "null", "n": 2},
    ]
    with pytest.raises(ValidationFailedError):
        run("aXbad\nbXbad\n", CSV_TO_JSON, schema=schema, ms__csv=csv)
    assert run("a b\n", ms__csv={"fieldSeparator": " "}) == [{"col0": "a", "col1": "b"}]


def test_custom_order_picks_among_the_projected_cells(run):
    schema = [column(name, "string") for name in "xyz"]
    settings = {"ms__csv": {"columnProjection": "3,1-2"}, "converter__csv_to_json__custom_order": "2,0,-1"}
    assert run("a,b,c,d\n", CSV_TO_JSON, schema=schema, **settings) == [{"x": "c", "y": "d", "z": None}]


def test_the_limit_on_failures_counts_as_gobblin_does(run):
    with pytest.raises(ValidationFailedError):
        run(
            [{"n": "x"}, {"n": None}],
            TO_AVRO,
            schema=[column("n", "int")],
            converter__avro__max__conversion__failures=2,
        )


def test_avro_input_is_selected_derived_filtered_and_encrypted(run, tmp_path):
    user = {"type": "record", "name": "user", "fields": [{"name": "email", "type": "string"}]}
    at = datetime(2020, 1, 1, tzinfo=UTC)
    fields = {"id": "int", "at": {"type": "long", "logicalType": "timestamp-millis"}, "user": user}
    write_avro(tmp_path / "in.avro", [{"id": 1, "at": at, "user": {"email": "e"}}], fields)
    derived = [{"name": "text", "formula": {"type": "string", "source": "id"}}]
    assert run(None, schema=[column("at", "long")], ms__derived__fields=derived) == [{"at": at, "text": "1"}]
    assert run(None, ms__data__field="user", ms__encryption__fields=["user.email"]) == [
        {"user": {"email": secret("e")}}
    ]
    target = [column("id", "int"), column("rest", "array")]
    assert run(None, AVRO_NORMALIZER, ms__target__schema=target) == [
        {"id": 1, "rest": [{"at": at, "user": {"email": "e"}}]}
    ]


def test_the_avro_normalizer_keeps_converted_values_and_can_make_a_map(run):
    schema = [column("day", "date"), column("at", "time"), column("b", "bytes")]
    data = [{"day": "1970-01-02", "at": "00:00:01", "b": "x"}]
    target = [column("day", "date"), column("rest", "array", items="string")]
    assert run(data, TO_AVRO, AVRO_NORMALIZER, schema=schema, ms__target__schema=target) == [
        {"day": 86400000, "rest": [{"at": 1000, "b": b"x"}]}
    ]
    target = [column("b", "bytes"), column("rest", "map", values="long")]
    assert run(data, TO_AVRO, AVRO_NORMALIZER, schema=schema, ms__target__schema=target) == [
        {"b": b"x", "rest": {"day": 86400000, "at": 1000}}
    ]


def test_a_normalizer_needs_no_declared_input(run):
    target = [column("k", "string"), column("note", "string", nullable=True), column("rest", "map", values="int")]
    assert run([{"k": "a", "x": "1"}], JSON_NORMALIZER, TO_AVRO, ms__target__schema=target) == [
        {"k": "a", "note": None, "rest": {"x": 1}}
    ]
    target = [column("k", "string"), column("rest", "array")]
    for chain in ((JSON_NORMALIZER, TO_AVRO), (TO_AVRO, AVRO_NORMALIZER)):
        assert run([{"k": "a", "x": 1}], *chain, ms__target__schema=target) == [{"k": "a", "rest": [{"x": 1}]}]


def test_fields_are_encrypted_in_arrays_by_either_name_and_in_derived_copies(run):
    schema = [
        column("e_mail", "string"),
        column("contacts", "array", items=record(column("phone", "string"))),
        column("codes", "array", items="string"),
    ]
    data = [{"e mail": "e", "contacts": [{"phone": 1}, {"phone": "2"}], "codes": ["c"]}]
    settings = {
        "ms__encryption__fields": ["e mail", "contacts.phone", "codes"],
        "ms__derived__fields": [{"name": "first", "formula": {"type": "string", "source": "contacts.0.phone"}}],
    }
    phones = [{"phone": secret("1")}, {"phone": secret("2")}]
    assert run(data, TO_AVRO, schema=schema, **settings) == [
        {"e_mail": secret("e"), "contacts": phones, "codes": [secret("c")], "first": secret("1")}
    ]


@pytest.mark.parametrize(
    ("data", "field"),
    [
        ([{"contacts": [{"phone": "555"}]}], "contacts.phone"),
        ([{"user": {"Phone": "555"}}], "user.phone"),
        ([{"e mail": "555", "e_mail": "x"}], "e mail"),
    ],
)
def test_a_field_that_cannot_be_reached_fails_the_job(data, field, run, tmp_path):
    with pytest.raises(MegadiffError, match=r"another shape|in clear") as raised:
        run(data, ms__encryption__fields=[field])
    assert "555" not in str(raised.value).replace(str(tmp_path), "")


def test_encrypted_values_are_batched_by_their_plain_value_and_followed_into_the_container(run):
    schema = [column("who", "string"), column("pin", "string")]
    target = [column("who", "string"), column("items", "array")]
    data = [{"who": "a", "pin": "1"}, {"who": "a", "pin": "2"}]
    settings = {"schema": schema, "ms__target__schema": target, "ms__encryption__fields": ["who", "pin"]}
    assert run(data, JSON_NORMALIZER, TO_AVRO, **settings) == [
        {"who": secret("a"), "items": [{"pin": secret("1")}, {"pin": secret("2")}]}
    ]


def test_a_folded_field_is_encrypted_however_the_list_spells_it(run):
    schema = [column("k", "string"), column("user", "record", values=[column("pin", "string")])]
    settings = {"ms__target__schema": [column("k", "string"), column("rest", "map")], "schema": schema}
    assert run(
        [{"k": "a", "user": {"pin": "1"}}], JSON_NORMALIZER, ms__encryption__fields=["USER.PIN"], **settings
    ) == [{"k": "a", "rest": {"user": {"pin": secret("1")}}}]


def test_a_listed_field_reaches_no_error_or_quarantine_before_it_is_encrypted(run, tmp_path):
    user = column("user", "record", values=[column("my_pin", "string")])
    settings = {
        "schema": [column("n", "int"), user],
        "ms__target__schema": [column("n", "int"), column("rest", "array")],
        "ms__encryption__fields": ["user.my pin"],
    }
    data = [
        {"n": "bad", "user": {"my pin": "hunter2"}},
        {"n": 2, "user": {"my pin": ["hunter2"]}},
        {"n": 3, "user": "my pin: hunter2"},
    ]
    assert run(data, JSON_NORMALIZER, TO_AVRO, converter__avro__max__conversion__failures=4, **settings) == []
    rejected = rows_in(tmp_path / "out_rejected")
    assert len(rejected) == 3
    assert "hunter2" not in json.dumps(rejected)
    for row in data:
        with pytest.raises(DataError) as raised:
            run([row], JSON_NORMALIZER, TO_AVRO, **settings)
        assert "hunter2" not in str(raised.value)


def test_an_encrypted_field_is_no_key(run):
    with pytest.raises(JobError, match="cannot be a key"):
        run([{"id": "a"}], ms__encryption__fields=["id"], extract__primary__key__fields="id")


@pytest.mark.parametrize(
    ("table_type", "marked"),
    [("SNAPSHOT_APPEND", {"pk": ["id"], "delta": ["at"]}), ("append_only", {"delta": ["at"]}), ("SNAPSHOT_ONLY", {})],
)
def test_lumos_marks_what_the_table_type_asks_for(table_type, marked, run, tmp_path):
    settings = {"extract__primary__key__fields": "id", "extract__delta__fields": "at"}
    run([{"id": 1, "at": 2}], TO_AVRO, LUMOS, extract__table__type=table_type, **settings)
    schema = avro_schema_in(tmp_path / "out")
    marks = {field["name"]: json.loads(field.get("attributes_json", "{}")) for field in schema["fields"]}
    found = {role: [name for name in marks if marks[name].get(role)] for role in ("pk", "delta")}
    assert found == {"pk": [], "delta": []} | marked
    table = json.loads(schema["attributes_json"])
    assert (table["table_type"], table["isFull"]) == (table_type.upper(), not marked)


def test_validation_filters_its_base_ignores_blanks_and_wants_a_row(run, tmp_path):
    write_avro(tmp_path / "sent" / "part.avro", [{"n": 2, "kind": "mail"}, {"n": 100, "kind": "fax"}])
    secondary = [{"path": "sent", "fields": ["n"], "filters": {"kind": "m.*"}, "category": "validation"}]

    def check(errors, **rule):
        settings = {"ms__validation__attributes": rule | {"errorColumn": "error"}, "ms__secondary__input": secondary}
        return run([{"error": e} for e in errors], TO_AVRO, VALIDATOR, schema=[column("error", "string")], **settings)

    assert check(["x", "", " "], threshold=51, criteria="FAIL") == []
    with pytest.raises(ValidationFailedError):
        check(["x"], threshold=50, criteria="fail")
    with pytest.raises(ValidationFailedError):
        check([], threshold=0, criteria="success")


def test_an_empty_source_gives_a_dataset_with_its_keys(run, tmp_path):
    assert run([], TO_AVRO, extract__primary__key__fields="id", extract__delta__fields="at") == []
    assert [field["name"] for field in avro_schema_in(tmp_path / "out")["fields"]] == ["id", "at"]


def test_the_manuals_job_and_its_yaml_give_the_same_dataset(tmp_path):
    (tmp_path / "orders.pull").write_text(blocks("docs/from-dil.md", "properties")[0])
    (tmp_path / "incoming").mkdir()
    (tmp_path / "incoming" / "orders.csv").write_text("Order Id,Placed,Note\n7,1970-01-01 00:00:01,null\n")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    manifests = set()
    for command in blocks("docs/from-dil.md", "sh")[0].splitlines():
        subprocess.run(command, shell=True, check=True, cwd=tmp_path, env=environment)
        assert rows_in(tmp_path / "published" / "orders") == [
            {"Order_Id": 7, "Placed": 1000, "Note": None, "shop": "berlin"}
        ]
        manifests.add((tmp_path / "published" / "orders" / "_manifest.json").read_text())
    assert len(manifests) == 2


def test_a_key_of_a_declared_map_that_no_row_has_is_not_taken_on_trust(run):
    schema = [column("l", "array", items=record(column("m", "map", values="string")))]
    assert run([{"l": [{"m": {"pin": "1"}}]}], schema=schema, ms__encryption__fields=["l.m.pin"]) == [
        {"l": [{"m": {"pin": secret("1")}}]}
    ]
    with pytest.raises(JobError, match="may still be in clear"):
        run([{"l": [{"m": {"pin_code": "1"}}]}], schema=schema, ms__encryption__fields=["l.m.pin"])


@pytest.mark.parametrize("listed", [["a"], ["a", "a copy"]])
def test_a_derived_field_keeps_its_own_name_on_the_way_to_encryption(run, listed):
    fields = [
        {"name": "a copy", "formula": {"type": "string", "source": "a"}},
        {"name": "again", "formula": {"type": "string", "source": "a copy"}},
    ]
    assert run([{"a": "1"}], ms__derived__fields=fields, ms__encryption__fields=listed) == [
        {"a": secret("1"), "a copy": secret("1"), "again": secret("1")}
    ]
    with pytest.raises(JobError, match="would store protected data in clear: 'a'"):
        run([{"a": "1"}], ms__derived__fields=fields, ms__encryption__fields=["a copy"])


def test_json_in_properties_is_as_lenient_as_gson_and_keeps_a_constants_digits(run):
    fields = r"""[{name: 1st-a, 'formula': {type: string, value: 1.10}},
        {name: nullable, formula: {type: string, value: 'it\'s "x", [y]: \\'}},
        {name: "o'k", formula: {type: boolean, value: true}}]"""
    assert run([{}], ms__derived__fields=fields) == [{"1st-a": "1.10", "nullable": 'it\'s "x", [y]: \\', "o'k": True}]


def test_an_empty_cell_stays_empty_without_the_converter_or_in_a_custom_order(run):
    assert run('a,b,c\n,"",null\n', ms__csv=HEADER) == [{"a": "", "b": "", "c": "null"}]
    settings = {"schema": [column(name, "string") for name in "abc"], "ms__csv": HEADER}
    assert run("c,b,a\n,x,null\n", CSV_TO_JSON, converter__csv_to_json__custom_order="0,1,2", **settings) == [
        {"a": None, "b": "x", "c": ""}
    ]


def test_a_key_with_a_default_type_may_be_absent_but_a_header_cell_may_not(run):
    assert run([{"a": 1}], TO_AVRO, ms__data__default__type={"b": "int"}) == [{"a": 1, "b": None}]
    with pytest.raises(JobError, match="no column 'b'"):
        run("a\n1\n", CSV_TO_JSON, ms__csv=HEADER, ms__data__default__type={"b": "int"})


@pytest.mark.parametrize(("zone", "minutes"), [("GMT+8", -480), ("GMT-05:30", 330), ("GMT+0100", -60)])
def test_a_zone_may_be_an_offset_as_java_spells_it(run, zone, minutes):
    settings = {"schema": [column("d", "date")], "converter__avro__date__timezone": zone}
    assert run([{"d": "1970-01-01"}], TO_AVRO, **settings) == [{"d": minutes * 60_000}]
