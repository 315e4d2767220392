import subprocess
import sys
from contextlib import suppress
from decimal import Decimal

import pytest
from hypothesis import given, settings, strategies as st

import airflow_provider_megadiff as megadiff
from airflow_provider_megadiff import CompareJob, CsvSource, IngestJob, JobError, Rule
from airflow_provider_megadiff.spec.job_files import load_job
from airflow_provider_megadiff.values.paths import Wildcard, format_path, parse_path

SIDES = "left: a.csv\nright: b.csv\n"


def loaded(tmp_path, text, name="job.yaml", **variables):
    (tmp_path / name).write_text(text)
    return load_job(CompareJob, tmp_path / name, variables)


def test_a_job_is_the_same_in_yaml_json_and_python(tmp_path):
    yaml = (
        "left: {type: csv, path: a.csv}\nright: /b.csv\nkeys: [no]\n"
        "rules:\n  - {path: '010', tolerance: 0.10000000000000000001}"
    )
    json = (
        '{"left": {"type": "csv", "path": "a.csv"}, "right": "/b.csv", "keys": ["no"], '
        '"rules": [{"path": "010", "tolerance": 0.10000000000000000001}]}'
    )
    rule = Rule(path="010", tolerance=Decimal("0.10000000000000000001"))
    python = CompareJob(left=CsvSource(path=tmp_path / "a.csv"), right="/b.csv", keys="no", rules=[rule])
    assert loaded(tmp_path, yaml) == loaded(tmp_path, json, "job.json") == python


def test_a_variable_is_text_and_never_a_setting(tmp_path):
    job = loaded(tmp_path, "left: '/{{day}}.csv'\nright: b.csv", day="x'\nallow_empty: true\n{{y}}")
    assert (job.left.path, job.allow_empty) == ("/x'\nallow_empty: true\n{{y}}.csv", False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SIDES + "key: id", "unknown setting 'key'. Did you mean 'keys'"),
        (SIDES + "keys: a\nkeys: b", "line 4, column 1: .* given twice"),
        (SIDES + "timezone: Berlin", "unknown time zone"),
        (SIDES + "memory_limit: lots", "memory_limit: this needs a size"),
        (SIDES + "memory_limit: 2", "at least 16MB"),
        (SIDES + "keyring: keys.json", r"keyring: .* as in \{path: "),
        (SIDES + "ignore: [NULL]", "put quotes around null"),
        (SIDES + "rules: {path: a, trim: true}", "rules: this needs a list"),
        (SIDES + "rules: [{path: a, tolerance: 1%}]", "a plain number"),
        (SIDES + "rules: [{path: a, tolerance: 0,01}]", "line 3, column 32: .* holds a comma in quotes"),
        (SIDES + "rules: [{path:a}]", "a space after each colon"),
        (SIDES + "rules: [{path: *, trim: true}]", "put quotes around a value"),
        (SIDES + "max_differing_rows: !!int many", "not valid YAML"),
        ("left: [a.csv, b.csv]", "a source is one path or glob"),
        ("left: {path: a.csv, separator: ;}", "left: unknown setting 'separator'.* a 'type'"),
        (SIDES + "rules: [{path: a}]", "has no setting"),
        (SIDES + "rules: [{path: a, tolerance: -1}]", r"rules\[0\].tolerance"),
        (SIDES + "out: {{day}}", "in quotes"),
        (SIDES + "out: '{{day}}'", "--var day=VALUE"),
        ("left: a.csv", "right: this setting is required"),
        ("left: {type: cvs, path: a}\nright: b.csv", "Did you mean 'csv'"),
        ("left: {path: a.csv, window: {field: t, start: 2024-05-01, end: 2024-05-01}}\nright: b", "is empty"),
        ("left: &a [*a]", "inside its own anchor"),
        ("left: [", "not valid YAML"),
        ("- left", "holds settings by name"),
    ],
)
def test_a_bad_job_file_names_itself_and_the_cause(tmp_path, text, message):
    with pytest.raises(JobError, match=f"job.yaml.*{message}"):
        loaded(tmp_path, text)


@pytest.mark.parametrize("written", [": *hunter2", ": !hunter2 ", ":hunter2", ": a,hunter2"])
def test_a_password_without_its_quotes_is_not_shown(tmp_path, written):
    with pytest.raises(JobError, match="line 1") as refusal:
        loaded(tmp_path, f"left: {{type: postgres, url: u, table: t, password{written}}}\nright: b.csv")
    assert "hunter2" not in str(refusal.value)


def test_json_may_not_give_a_setting_twice(tmp_path):
    with pytest.raises(JobError, match="'keys' is given twice"):
        loaded(tmp_path, '{"left": "a", "right": "b", "keys": "id", "keys": "day"}', "job.json")


def test_a_name_is_text_however_it_is_written(tmp_path):
    job = loaded(tmp_path, "left: {path: a, rename: {NULL: 1.50, true: no, 2024: 010}}\nright: b")
    assert job.left.rename == {"NULL": "1.50", "true": "no", "2024": "010"}
    assert {type(name) for pair in job.left.rename.items() for name in pair} == {str}


@pytest.mark.parametrize("name", ["job.yaml", "job.json"])
def test_a_number_in_free_form_settings_is_a_number(tmp_path, name):
    schema = '{"precision": 8, "fields": [{"default": 0.5, "doc": "7"}]}'
    (tmp_path / name).write_text(f'{{"source": "a", "sink": {{"type": "avro", "path": "b", "avro_schema": {schema}}}}}')
    found = load_job(IngestJob, tmp_path / name).sink.avro_schema
    assert found == {"precision": 8, "fields": [{"default": 0.5, "doc": "7"}]}


def test_an_inline_source_keeps_its_numbers_exact():
    values = '{":n": 0.10000000000000000001, ":s": "5"}'
    left = f'{{"type": "dynamodb", "table": "t", "segments": 2, "filter": {{"expression": "e", "values": {values}}}}}'
    source = CompareJob(left=left, right="b.csv").left
    assert (source.segments, source.filter.values) == (2, {":n": {"N": "0.10000000000000000001"}, ":s": {"S": "5"}})


def test_a_path_may_start_with_a_variable():
    assert CompareJob(left="{{region}}.csv", right="b.csv").left.path == "{{region}}.csv"


@pytest.mark.parametrize(
    ("source", "out"),
    [
        ("data", "data"),
        ("data/", "./data/diff"),
        ("data [1]", "data [1]/diff"),
        ("data/summary.json", "data"),
        ("*.json", "."),
        ("data/*", "data/diff"),
        ("data/**/*.parquet", "data/a/diff"),
        ("diff/left_only", "diff"),
        ("diff/pairs/part-1.parquet", "diff"),
        ("s3://lake/orders", "s3://lake/orders/diff/"),
    ],
)
def test_results_may_not_land_among_the_sources_files(source, out):
    with pytest.raises(JobError, match="among the files of the right source"):
        CompareJob(left="/a.csv", right=source, out=out)


@pytest.mark.parametrize(
    "source", ["data/a.csv", "data/*.parquet", "data/**/*.csv", "data/orders", "data2", "s3://data"]
)
def test_results_may_lie_beside_the_sources(source):
    assert CompareJob(left=source, right=source, out="data").out == "data"


def test_every_export_exists_and_a_spec_needs_nothing_heavy():
    assert all(getattr(megadiff, name).__name__ == name for name in megadiff.__all__)
    script = (
        "import sys; from airflow_provider_megadiff import CompareJob, IngestJob; CompareJob(left='a', right='b')\n"
        "print(*{'airflow', 'boto3', 'duckdb', 'numpy', 'pyarrow', 'pyspark'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b""


@given(st.lists(st.text() | st.integers(0, 10**9 - 1) | st.sampled_from(Wildcard), min_size=1).map(tuple))
def test_any_path_can_be_written_and_read(path):
    assert parse_path(format_path(path)) == path


@settings(max_examples=500)
@given(st.lists(st.sampled_from([*'a.[]*"\\ 0\n', '["', '"]', "[*]", "\\ud800", "9" * 30])).map("".join))
def test_any_text_is_a_path_or_a_job_error(text):
    with suppress(JobError):
        path = parse_path(text)
        assert parse_path(format_path(path)) == path
