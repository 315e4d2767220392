import inspect
import re

import pyarrow as pa
import pytest

import airflow_provider_megadiff as md

JOBS = [
    (md.compare, md.CompareJob),
    (md.assert_match, md.CompareJob),
    (md.reconcile, md.ReconcileJob),
    (md.ingest, md.IngestJob),
    (md.compact, md.CompactJob),
]
NOT_SETTINGS = {"job", "variables", "now", "resolve", "monitor", "keep_rows", "on_table", "unknown"}
TABLE = pa.table({"id": [1]})


@pytest.mark.parametrize(("function", "kind"), JOBS)
def test_an_entry_point_has_a_parameter_for_each_setting(function, kind):
    parameters = inspect.signature(function).parameters
    assert parameters.keys() - (NOT_SETTINGS - kind.model_fields.keys()) == kind.model_fields.keys()
    # Any other default would override the job file's value.
    assert {parameters[name].default for name in kind.model_fields} <= {None, inspect.Parameter.empty}


@pytest.mark.parametrize("function", [*(function for function, _ in JOBS), md.all_strings])
def test_each_parameter_is_typed_and_described(function):
    parameters = inspect.signature(function).parameters
    section = inspect.getdoc(function).partition("Args:\n")[2].partition("\n\n")[0]
    assert re.findall(r"^    \**(\w+): ", section, re.MULTILINE) == list(parameters)
    assert not [name for name, own in parameters.items() if own.annotation in (object, inspect.Parameter.empty)]


def test_assert_match_takes_what_compare_takes():
    assert list(inspect.signature(md.assert_match).parameters) == list(inspect.signature(md.compare).parameters)


@pytest.mark.parametrize("function", [md.compare, md.assert_match])
def test_a_misspelled_setting_is_named_and_removes_the_earlier_verdict(function, tmp_path):
    function(TABLE, TABLE, out=tmp_path)
    assert (tmp_path / "summary.json").exists()
    with pytest.raises(md.JobError, match="Did you mean 'keys'"):
        function(TABLE, TABLE, out=tmp_path, kesy=["id"])
    assert not (tmp_path / "summary.json").exists()


@pytest.mark.parametrize("function", [md.ingest, md.compact])
def test_a_misspelled_setting_of_a_load_is_named(function):
    with pytest.raises(md.JobError, match="Did you mean 'sink'"):
        function(snik="out")
