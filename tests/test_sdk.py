"""A store from another package: the example is installed, and used as docs/adding-a-store.md says."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import feather

from airflow_provider_megadiff import DataError, JobError, compare, ingest, sdk
from airflow_provider_megadiff.spec.registry import SINKS, SOURCES, known_extensions, parse_source
from tests.support.docs import ROOT, blocks

PAGE = "docs/adding-a-store.md"
EXAMPLE = ROOT / "examples" / "megadiff-feather"
ORDERS = [{"id": 1, "total": 9.5, "tags": ["a"]}, {"id": 2, "total": "n/a", "tags": []}]
SINK = {"type": "feather", "path": "out/orders.feather"}


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("feather")
    project = shutil.copytree(EXAMPLE, folder / "project")  # a build leaves files in its project
    offline = ["--offline", "--no-index", "--no-deps", "--no-build-isolation", "--no-cache"]
    install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", sys.executable, *offline]
    subprocess.run([*install, "--target", folder / "site", project], check=True)
    return folder / "site"


def forget_registrations():
    for registry in (SOURCES, SINKS):
        vars(registry).pop("_installed", None)
        vars(registry).pop("_usable", None)
    known_extensions.cache_clear()


@pytest.fixture(autouse=True)
def with_package(installed, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(installed)
    monkeypatch.setenv("PYTHONPATH", str(installed), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    Path("orders.jsonl").write_text("\n".join(map(json.dumps, ORDERS)))
    forget_registrations()
    yield
    forget_registrations()


def test_the_page_shows_the_example_and_every_name():
    *modules, _ = blocks(PAGE, "python")
    assert modules == [(EXAMPLE / "megadiff_feather" / f"{name}.py").read_text() for name in ("spec", "source", "sink")]
    assert blocks(PAGE, "toml")[0] in (EXAMPLE / "pyproject.toml").read_text()
    text = (ROOT / PAGE).read_text()
    assert [name for name in sdk.__all__ if not (getattr(sdk, name) and re.search(rf"`{name}\b", text))] == []


def test_in_python():
    exec(blocks(PAGE, "python")[-1], {})
    assert os.listdir("out") == ["orders.feather"]


def test_in_a_job_file_and_by_a_bare_path():
    Path("job.yaml").write_text(*blocks(PAGE, "yaml"))
    assert ingest("job.yaml").rows_written == 2
    assert compare("orders.jsonl", "out/orders.feather", keys="id").summary.equal == 2


@pytest.mark.slow
def test_its_settings_are_checked_without_importing_arrow():
    code = (
        "import sys; from airflow_provider_megadiff import IngestJob;"
        f"IngestJob(source={SINK | {'path': 'a'}}, sink={SINK}); assert 'pyarrow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
@pytest.mark.xdist_group("airflow")
def test_in_operators(dag, work, tmp_path):
    from airflow_provider_megadiff.operators import CompareOperator, IngestOperator
    from tests.support.airflow import run_dag

    source, sink = str(tmp_path / "orders.jsonl"), SINK | {"path": str(tmp_path / "orders.feather")}
    load = IngestOperator(task_id="load", source=source, sink=sink)
    passed = []
    CompareOperator(task_id="check", left=source, right=load.output, keys="id", on_success_callback=passed.append)
    run_dag(dag)
    assert len(passed) == 1
    assert feather.read_table(sink["path"]).num_rows == 2


def test_on_spark(spark, engine, installed, tmp_path):
    spark.sparkContext.addPyFile(shutil.make_archive(str(installed.parent / "feather"), "zip", installed))
    source, sink = str(tmp_path / "orders.jsonl"), SINK | {"path": str(tmp_path / "orders.feather")}
    result = ingest(source=source, sink=sink, engine=engine)
    summary = compare(source, result.dataset, keys="id", engine=engine).summary
    assert (summary.verdict, summary.equal) == ("match", 2)


def test_it_narrows_and_counts():
    feather.write_feather(pa.table({"id": [1, 2], "a": [1, 2], "b": [1, 2]}), "left.feather", chunksize=1)
    right = pa.table({"id": [1, 2], "a": [1, 3], "b": [0, 0]})
    assert compare("left.feather", right, keys="id", fields="a").summary.equal == 1
    assert compare("left.feather", right, count_only=True).summary.left_rows == 2


def test_a_failed_or_empty_job_leaves_the_file():
    ingest(source="orders.jsonl", sink=SINK)
    with pytest.raises(DataError, match="allow_empty"):
        ingest(source=pa.table({"id": pa.array([], pa.int64())}), sink=SINK)
    with pytest.raises(JobError, match="within the source"):
        ingest(source=SINK, sink=SINK)
    assert (os.listdir("out"), feather.read_table(SINK["path"]).num_rows) == (["orders.feather"], 2)


def test_a_column_that_a_split_leaves_out_is_an_error():
    class Incomplete:
        def read(self):
            yield pa.record_batch({"id": [1]})

        def location(self, row):
            return "here"

    schema = pa.schema({"id": pa.int64(), "a": pa.int64()})
    [split] = sdk.from_arrow(parse_source(SINK), sdk.ScanRequest(), schema, [Incomplete()]).splits
    with pytest.raises(DataError, match="here: the store gave no column 'a'"):
        list(split.read())


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("other = no_such_module:Spec", "cannot be imported"),
        ("other = json:loads", "not a subclass of Source"),
        ("other = megadiff_feather.spec:FeatherSource", r'Literal\["other"\]'),
        ("feather = json:loads", "registered twice"),
    ],
)
def test_a_broken_registration_fails_only_the_jobs_that_name_it(entry, message, tmp_path, monkeypatch):
    metadata = tmp_path / "site" / "broken-1.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(f"[megadiff.sources]\n{entry}\njson = json:loads\n")
    monkeypatch.syspath_prepend(metadata.parent)
    with pytest.raises(JobError, match=message):
        parse_source({"type": entry.split()[0]})
    assert compare("orders.jsonl", "orders.jsonl").summary.equal == 2


def test_a_misspelled_type_is_suggested():
    with pytest.raises(JobError, match="Did you mean 'feather'"):
        parse_source({"type": "faether"})


@pytest.mark.slow
def test_a_connection_of_any_type(monkeypatch):
    from airflow_provider_megadiff.hooks import resolve

    monkeypatch.setenv("AIRFLOW_CONN_MINE", json.dumps({"conn_type": "mine", "password": "pw-1", "extra": {"a": 1}}))
    found = sdk.get_connection(resolve, "mine")
    assert (found.password, found.extra) == ("pw-1", {"a": 1})
    assert "pw-1" not in repr(found)
