"""From properties to a native job: locations, variables, and what is refused. No row is read here."""

import json
from pathlib import Path

import fastavro
import pytest
from hypothesis import given, settings, strategies as st

from airflow_provider_megadiff.dil import as_yaml, translate
from airflow_provider_megadiff.errors import JobError
from tests.support.dil import CSV_TO_JSON, JSON_NORMALIZER, TO_AVRO, VALIDATOR, column, write_pull

PLACES = {"ms.source.uri": "in.json", "data.publisher.final.dir": "out"}
REGIONS = {"ms.watermark": [{"name": "t", "type": "datetime"}, {"name": "region", "type": "unit", "units": "eu, us"}]}
CSV = {"ms.source.uri": "in.csv", "converter.classes": CSV_TO_JSON}
SECRET = {"ms.encryption.fields": ["a"], "encrypt.key.loc": "key"}


def derived(**formula):
    return {"ms.derived.fields": [{"name": "d", "formula": formula}]}


def avro(*columns):
    return {"converter.classes": TO_AVRO, "ms.output.schema": list(columns)}


@pytest.fixture
def job(tmp_path):
    return lambda properties, **arguments: translate(write_pull(tmp_path, PLACES | properties), **arguments)


def test_paths_start_at_the_job_file_and_overrides_at_the_current_folder(job, tmp_path):
    assert (job({}).source.path, job({}).sink.path) == (f"{tmp_path}/in.json", f"{tmp_path}/out")
    moved = job({"ms.source.uri": "https://api.example.com/${token}"}, input="x.csv.gz", out=Path("y"))
    assert (moved.source.type, moved.source.path) == ("csv", f"{Path.cwd()}/x.csv.gz")
    assert moved.sink.path == f"{Path.cwd()}/y"


def test_the_properties_syntax_is_javas(tmp_path):
    text = "\ufeff# note\r\nroot : /data\r\nms.source.uri = ${root}/\\\r\n   caf\\u00e9é.json \r\nms.csv.separator=\r\n"
    (tmp_path / "job.pull").write_bytes(text.encode())
    assert translate(tmp_path / "job.pull", out="out").source.path == "/data/caféé.json"
    assert translate(tmp_path / "job.pull", {"root": "/mine"}, out="out").source.path == "/mine/caféé.json"


def test_variables_come_from_the_caller_or_from_constant_parameters(job, tmp_path):
    properties = {"ms.source.uri": "{{root}}/{{day}}.json", "ms.parameters": [{"name": "root", "value": "/data"}]}
    assert job(properties, variables={"day": "1"}).source.path == "/data/1.json"
    assert job(properties, variables={"day": "1", "root": "near"}).source.path == f"{tmp_path}/near/1.json"
    assert "/data/{{day}}.json" in as_yaml(tmp_path / "job.pull")


def test_units_fill_the_path_unless_a_variable_picks_one(job):
    properties = REGIONS | {"ms.source.uri": "/in/{{region}}.json?RE=.*"}
    assert (job(properties).units, job(properties).source.path) == ({"region": ("eu", "us")}, "/in/{{region}}.json")
    picked = job(properties, variables={"region": "us"})
    assert (picked.units, picked.source.path) == ({}, "/in/us.json")


def test_another_input_is_not_read_once_for_each_unit(job):
    assert job(REGIONS, input="all.json").units == {}
    with pytest.raises(JobError, match=r"once for each region.*--var region=eu"):
        job(REGIONS | derived(type="string", source="{{region}}"), input="all.json")


def test_the_format_is_the_extractors_or_the_files(job, tmp_path):
    assert job({"ms.extractor.class": "com.linkedin.cdi.extractor.CsvExtractor"}).source.type == "csv"
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / "part.avro").write_bytes(b"x")
    found = job({"ms.source.uri": "folder"})
    assert (found.source.type, found.sink.type) == ("avro", "avro")
    (tmp_path / "folder" / "part.csv").write_bytes(b"x")
    with pytest.raises(JobError, match="does not tell its format"):
        job({"ms.source.uri": "folder"})


def test_irrelevant_properties_are_listed_once_without_their_values(job, caplog):
    job({"job.name": "n", "ms.authentication": "hunter2", "ms.csv": {}, "extract.limit.enabled": "false"})
    [record] = caplog.records
    assert record.getMessage().endswith(
        "no effect here: 'job.name', 'ms.authentication', 'ms.csv', 'extract.limit.enabled'."
    )


def test_a_property_given_twice_is_pointed_out(tmp_path, caplog):
    (tmp_path / "job.pull").write_text("ms.data.field=a\nms.data.field=b\n")
    assert translate(tmp_path / "job.pull", input="in.json", out="out").source.data_field == "b"
    assert "given twice, and the last counts: ms.data.field." in caplog.text


@pytest.mark.parametrize(
    ("properties", "message"),
    [
        ({"ms.encryption.field": ["a"]}, "ms.encryption.field: .* Did you mean 'ms.encryption.fields'"),
        ({"ms.source.schema.urn": "x", "writer.encrypt.algorithm": "y"}, "urn, writer.encrypt.algorithm: this may"),
        ({"ms.csv.separator": ";"}, "ms.csv.separator: DIL has retired"),
        ({"ms.extract.preprocessors": "x.GpgDecryptProcessor"}, "GpgDecryptProcessor is not supported"),
        ({"ms.extractor.class": "x.FileDumpExtractor"}, "FileDumpExtractor is not supported"),
        ({"source.class": "com.linkedin.cdi.source.SftpSource"}, "--input"),
        ({"ms.source.uri": "https://user:hunter2@example.com"}, "--input"),
        ({"ms.source.uri": "in?RE=a.*"}, "Give a glob"),
        ({"ms.source.uri": ""}, "ms.source.uri is missing"),
        ({"data.publisher.final.dir": ""}, "--out"),
        ({"ms.source.uri": "{{day}}.json"}, "--var day=VALUE"),
        ({"ms.source.uri": "${a}"}, r"\$\{a\} has no value"),
        ({"ms.source.uri": "${a}", "a": "${b}", "b": "${a}"}, "refers to itself"),
        ({"ms.source.uri": "${0}", "60": "x"} | {f"{n}": f"${{{n + 1}}}" * 2 for n in range(60)}, "longer than"),
        ({"ms.source.uri": "\ud800"}, "surrogate"),
        (REGIONS | {"data.publisher.final.dir": "{{region}}"}, "only the input and derived fields"),
        ({"ms.watermark": [{"name": "u", "type": "unit", "units": []}]}, r'ms.watermark\[0\]: "units"'),
        ({"ms.secondary.input": [{"path": "ids", "fields": ["id"]}]}, "'activation' is not supported"),
        ({"converter.classes": "x.JsonNormaliserConverter"}, "Did you mean 'JsonNormalizerConverter'"),
        (CSV | {"converter.classes": TO_AVRO}, "takes json rows, but would get csv rows"),
        ({"ms.enable.cleansing": "yes"}, "ms.enable.cleansing: 'yes' is neither"),
        ({"ms.schema.cleansing": {"enabled": True, "pattern": "("}}, "ms.schema.cleansing: .*regular expression"),
        ({"ms.output.schema": "[{'columnName': 1},"}, "ms.output.schema: not valid JSON.*backslash"),
        ({"ms.encryption.fields": "['a, b]"}, "not valid JSON"),
        ({"ms.encryption.fields": '["' + '\\"' * 100_000}, "not valid JSON"),
        ({"converter.classes": TO_AVRO, "ms.data.default.type": {"a": "array"}}, "'array'. Choose from 'string'"),
        ({"ms.output.schema": "[" * 100_000}, "too deep"),
        ({"ms.output.schema": []}, "has no column"),
        ({"ms.output.schema": [column("a", "int"), column("a", "int")]}, "two columns are named 'a'"),
        (avro(column("a", "fixed")), r"schema\[0\]: column 'a': unknown type 'fixed'"),
        (avro(column("a", ["int", "long", "string"])), "exactly two"),
        (avro(column("a", ["long", "timestamp"])), "the same in Avro"),
        (avro(column("a-b", "int")), "Avro forbids the name 'a-b'"),
        (avro(column("a", "array")), "column 'a': .*'items'"),
        (avro(column("a", "record")), "column 'a': .*'values'"),
        (derived(type="epoc", source="a", timezone="PST"), r"ms.derived.fields\[0\]: timezone"),
        (derived(type="epoch", source="a"), "Did you mean 'epoc'"),
        (derived(type="string"), "either 'source' or 'value'"),
        ({"ms.derived.fields": [{"formula": {"type": "string", "value": "x"}}]}, "name: this setting is required"),
        (CSV | {"ms.csv": {"fieldSeperator": ";"}}, "Did you mean 'fieldSeparator'"),
        (CSV | {"ms.csv": {"fieldSeparator": "||"}}, "one character"),
        (CSV | {"ms.csv": {"recordSeparator": "|"}}, "only LF, CR and CRLF"),
        (CSV | {"ms.csv": {"columnHeaderIndex": -2}}, "columnHeaderIndex"),
        *((CSV | {"ms.csv": {"columnProjection": p}}, "rising") for p in ("", "0, 1", "3-3", "4-2", "0-999999999")),
        (CSV | {"ms.csv": {"columnProjection": "0,1"}}, "picks 2 cells, but ms.output.schema has 0"),
        (CSV | {"ms.output.schema": [column("a", "int")], "converter.csv_to_json.custom_order": "1"}, "below that"),
        ({"converter.classes": JSON_NORMALIZER}, "no container"),
        (
            {"converter.classes": JSON_NORMALIZER, "ms.target.schema": [column("a", "map"), column("b", "array")]},
            "could both be",
        ),
        ({"converter.classes": f"{TO_AVRO},{VALIDATOR}"}, "every run would fail"),
        (
            {
                "converter.classes": f"{TO_AVRO},{VALIDATOR}",
                "ms.validation.attributes": {"threshold": 1, "criteria": 1},
            },
            "criteria",
        ),
        ({"ms.encryption.fields": ["a"]}, "needs encrypt.key.loc"),
        (SECRET | avro(column("b", "string")), "'a' is not in ms.output.schema"),
        (SECRET | avro(column("a", "int")), "Declare it a string"),
        (SECRET | derived(type="regexp", source="a"), "'d' is made from an encrypted field"),
        (SECRET | derived(type="int", source="@rows.0.a") | {"ms.data.field": "@rows"}, "made from an encrypted field"),
    ],
)
def test_a_bad_job_is_refused_by_name(properties, message, job):
    with pytest.raises(JobError, match=rf"job\.pull: .*{message}") as raised:
        job(properties)
    assert "hunter2" not in str(raised.value)


def test_records_get_names_that_avro_can_read_back(job):
    def record(field_type, **name):
        return {"type": "record", "values": [column("x", field_type)], **name}

    schema = job(
        avro(
            column("unnamed", **record("int")),
            column("a", **record("int", name="same")),
            column("b", **record("int", name="same")),
            column("c", **record("long", name="same")),
            column("m", "map", values={"dataType": record("int", name="loose")}),
        )
        | {"extract.namespace": "demo", "extract.table.name": "t"}
    ).sink.avro_schema
    names = {}
    fastavro.parse_schema(schema, names)
    assert list(names) == ["demo.t", "demo.t.unnamed", "demo.t.same", "demo.t.same_2", "loose"]
    assert schema["fields"][2]["type"] == "demo.t.same"


_SOUND = PLACES | {
    "ms.csv": {"columnHeaderIndex": 0, "fieldSeparator": ";", "columnProjection": "0,1-2", "defaultFieldType": "int"},
    "ms.data.field": "rows.0",
    "ms.watermark": [{"name": "u", "type": "unit", "units": ["a", "b"]}],
    "ms.schema.cleansing": {"enabled": "true", "pattern": "-", "replacement": "_"},
    "ms.output.schema": [
        column("a", "string"),
        column("b", "array", items={"dataType": {"type": "enum", "name": "e", "symbols": ["X"]}}),
        column("c", "record", values=[column("t", ["null", "time"], nullable=True)]),
    ],
    "ms.target.schema": [column("a", "string"), column("rest", "record", name="r")],
    "ms.derived.fields": [
        {"name": "d", "formula": {"type": "epoc", "source": "c.t", "format": "y", "timezone": "UTC"}}
    ],
    "ms.encryption.fields": ["a"],
    "encrypt.key.loc": "key",
    "ms.validation.attributes": {"threshold": "5", "criteria": "fail", "errorColumn": "a"},
    "ms.secondary.input": [{"path": "p", "fields": ["f"], "category": "validation", "filters": {"f": "x"}}],
    "converter.avro.date.timezone": "PST",
    "extract.table.name": "t",
    "extract.namespace": "n",
    "extract.primary.key.fields": "d",
}
_ODD = st.sampled_from(
    [None, True, -1, 10**30, 1.5, float("nan"), [], {}, [[]], [{}], {"dataType": {}}, ["int", "map"], "NaN", "1e999999"]
) | st.sampled_from(
    [
        "",
        " ",
        ".",
        "a.",
        "0",
        "a",
        "A",
        "rest",
        "[",
        "*",
        "\0",
        "\\",
        "é²",
        "uD800",
        "{{u}}",
        "{{x}}",
        "${",
        "record",
        "map",
    ]
)


def _damaged(data, value):
    """The value with one part replaced or left out."""
    if not isinstance(value, dict | list) or not value or data.draw(st.integers(0, 5)) == 5:
        return data.draw(_ODD)
    copy = value.copy()
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    if data.draw(st.integers(0, 7)) == 7:
        del copy[key]
    else:
        copy[key] = _damaged(data, value[key])
    return copy


@settings(max_examples=100)
@given(data=st.data(), from_csv=st.booleans())
def test_any_damage_gives_a_job_or_a_job_error(data, from_csv, tmp_path):
    chain = [CSV_TO_JSON] * from_csv + [JSON_NORMALIZER, TO_AVRO, VALIDATOR]
    properties = _SOUND | {"converter.classes": ",".join(chain), "ms.source.uri": "in.csv" if from_csv else "in.json"}
    translate(write_pull(tmp_path, properties))
    for name in data.draw(st.lists(st.sampled_from(list(_SOUND)), min_size=1, max_size=2)):
        properties[name] = _damaged(data, properties[name])
    try:
        job = translate(write_pull(tmp_path, properties))
    except JobError:
        return
    fastavro.parse_schema(
        json.loads(json.dumps(job.sink.avro_schema)) | {"fields": job.sink.avro_schema.get("fields", [])}
    )
