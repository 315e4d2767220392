"""Whole jobs: their files, their bad input, and inputs on which other tools fail."""

import json
import os
import subprocess
import sys
from datetime import datetime

import pyarrow as pa
import pytest

from airflow_provider_megadiff.errors import CancelledError, DataError, JobError
from airflow_provider_megadiff.jobs.ingest.run import ingest
from airflow_provider_megadiff.jobs.load import load_ingest_job
from airflow_provider_megadiff.monitor import Monitor
from tests.support.avro import by_fastavro
from tests.support.ingest import cast, cleanse, rows_of

SINKS = ["avro", "parquet", "jsonl"]


@pytest.mark.parametrize(
    ("name", "text", "step", "kind", "message"),
    [
        ("missing.csv", None, None, JobError, r"missing\.csv"),
        ("*.json", None, None, JobError, r"\*\.json"),
        ("in.json", '[{"id": 1}, {"id": 2', None, DataError, r"in\.json"),
        ("in.jsonl", '{"id": 1}\n{id: 2}\n', None, DataError, r"in\.jsonl, line 2"),
        ("in.csv", "id,a\n1,2\n3,4,5\n", None, DataError, r"in\.csv, line 3"),
        ("in.csv", 'id,a\n1,"2\n3,4\n', None, DataError, r"in\.csv, line 2"),
        ("in.csv", "id\n1\nx\n", cast({"id": "long"}), DataError, r"in\.csv, line 3"),
        ("in.csv", "id\n1\n", {"type": "cast", "colums": {}}, JobError, "Did you mean 'columns'"),
        ("in.csv", "id\n1\n", {"type": "derve"}, JobError, "Did you mean 'derive'"),
    ],
)
def test_bad_input_gives_one_error_and_the_old_dataset_stays_whole(jobs, name, text, step, kind, message):
    sink = jobs.sink("avro")
    jobs.run(pa.table({"id": [0]}), sink=sink)
    before = {file: file.read_bytes() for file in jobs.folder.glob("out0/*")}
    with pytest.raises(kind, match=message):
        jobs.run(jobs.file(name, text) if text else str(jobs.folder / name), *filter(None, [step]), sink=sink)
    assert {file: file.read_bytes() for file in jobs.folder.glob("out0/*")} == before


def test_a_wrong_key_leaves_a_dataset_whole_even_if_it_is_its_own_source(jobs, tmp_path_factory):
    sink, other = jobs.sink(), type(jobs)(tmp_path_factory.mktemp("other"))
    sealed = jobs.run([{"a": 1}], {"type": "encrypt", "fields": "a", "keyring": jobs.keyring}, sink=sink).dataset
    with pytest.raises((DataError, JobError), match="key"):
        jobs.run(sealed, {"type": "decrypt", "keyring": other.keyring}, sink=sink)
    assert jobs.rows(sealed, {"type": "decrypt", "keyring": jobs.keyring}, sink=sink) == [{"a": 1}]


def test_a_cancelled_run_commits_nothing(jobs):
    class Impatient(Monitor):
        def advance(self, rows):
            self.cancel()

    with pytest.raises(CancelledError):
        jobs.run("id\n1\n", monitor=Impatient())
    assert not (jobs.folder / "out0").exists()


def test_input_and_out_replace_the_paths_and_start_at_the_working_folder(jobs, monkeypatch):
    (jobs.folder / "jobs").mkdir()
    file = jobs.file("jobs/job.yml", "source: {type: csv, path: '{{day}}.csv', separator: '#'}\n")
    jobs.file("other.csv", "a#b\n1#2\n")
    monkeypatch.chdir(jobs.folder)
    result = ingest(load_ingest_job(file, input="other.csv", out="result"))
    assert by_fastavro(jobs.folder / "result")[1] == [{"a": "1", "b": "2"}]
    assert result.path == str(jobs.folder / "result")


def test_a_dataset_keeps_its_window_through_a_chain_of_jobs(jobs):
    def day(number):
        window = {"field": "at", "start": f"2024-05-0{number}", "end": f"2024-05-0{number + 1}"}
        return jobs.run(jobs.source("at\n2024-05-01\n2024-05-02\n") | {"window": window}).dataset

    sink = jobs.sink()
    assert jobs.rows(day(1), sink=sink) == [{"at": "2024-05-01"}]
    with pytest.raises(JobError, match="replace: true"):
        jobs.run(day(2), sink=sink)


@pytest.mark.parametrize("kind", SINKS)
def test_values_and_names_that_other_tools_lose(jobs, kind):
    rows = [
        {"userId": None, "user_id": "", "a.b": "None", "select": 2**53 + 1, "m": {"a": 1}},
        {"userId": "", "user_id": "None", "a.b": None, "select": 1, "m": {"a": [1], "b": None}, "last": True},
    ]
    assert jobs.rows(rows, sink=jobs.sink(kind)) == [{**rows[0], "last": None}, rows[1]]
    typed = cast({"id": "long", "a.b": "string"})
    found = jobs.rows('\ufeffid,a.b\n9007199254740993,\n2,""\n3,None\n', typed, cleanse(), sink=jobs.sink(kind))
    assert found == [{"id": 2**53 + 1, "a_b": None}, {"id": 2, "a_b": ""}, {"id": 3, "a_b": "None"}]


def test_the_machines_time_zone_plays_no_part(jobs):
    job = {
        "source": jobs.source("local,instant\n2024-03-10 02:30:00.123456,2024-03-10 02:30:00\n"),
        "steps": [
            cast({"local": "local_timestamp", "instant": "timestamp"}),
            {"type": "derive", "fields": [{"name": "now", "source": "currentdate"}]},
        ],
        "sink": jobs.sink("avro"),
    }
    script = "import sys, airflow_provider_megadiff as m; m.ingest(sys.argv[1], now='2024-01-01T00:00')"
    command = [sys.executable, "-c", script, jobs.file("job.json", json.dumps(job))]
    subprocess.run(command, check=True, env=os.environ | {"TZ": "America/New_York"})
    (row,) = rows_of(job["sink"]["path"])
    assert row == {
        "local": "2024-03-10T02:30:00.123456",
        "instant": "2024-03-10T02:30:00Z",
        "now": "2024-01-01T00:00:00Z",
    }
    assert by_fastavro(jobs.folder / "out0")[1][0]["local"] == datetime(2024, 3, 10, 2, 30, 0, 123456)


@pytest.mark.parametrize("sink", [".", "out"])
def test_a_new_dataset_may_not_lie_among_the_files_of_its_source(jobs, sink):
    jobs.file("1.jsonl", '{"id": 1}')
    with pytest.raises(JobError, match="lies within the source"):
        jobs.run(str(jobs.folder), sink={"type": "jsonl", "path": str(jobs.folder / sink)})
    assert [file.name for file in jobs.folder.iterdir()] == ["1.jsonl"]


def test_a_job_file_may_leave_its_source_and_sink_to_the_caller(jobs):
    file = jobs.file("steps.yaml", "steps: [{type: cast, columns: {id: long}}]")
    assert rows_of(ingest(file, source=jobs.source("id\n1\n"), sink=jobs.sink()).dataset) == [{"id": 1}]
