"""No ingest loses rows that are stored, unless it was asked to."""

from pathlib import Path

import pytest

from airflow_provider_megadiff import compact, ingest
from airflow_provider_megadiff.errors import DataError, JobError, ValidationFailedError
from tests.support.ingest import cast, rows_of, tag, validate

WHOLE = cast({"n": "int"})


def values(source, name="n"):
    return [row[name] for row in rows_of(source)]


@pytest.mark.parametrize("kind", ["avro", "parquet", "jsonl"])
def test_no_rows_replace_rows_only_on_request(jobs, kind):
    sink = jobs.sink(kind)
    for quiet_or_not in ("n\n", "n\n", "n\n1\n"):
        jobs.run(quiet_or_not, WHOLE, sink=sink)
    for settings in ({}, {"replace": True}):
        with pytest.raises(DataError, match=r"would empty .* 'allow_empty: true'"):
            jobs.run("n\n", WHOLE, sink=sink | settings)
    assert (values(sink["path"]), len(list(Path(sink["path"]).iterdir()))) == ([1], 2)
    assert jobs.rows("n\n", WHOLE, sink=sink | {"allow_empty": True}) == []


def test_a_job_that_rejects_every_row_commits_only_its_quarantine(jobs):
    settings = {"sink": jobs.sink(), "quarantine": jobs.quarantine}
    jobs.run("n\n1\n", WHOLE, **settings)
    with pytest.raises(DataError, match=r"would empty .* The rejected rows are in"):
        jobs.run("n\nx\n", WHOLE, **settings)
    with pytest.raises(DataError, match="would empty"):
        jobs.run("n\n", WHOLE, **settings)
    assert (values(settings["sink"]["path"]), values(jobs.quarantine["path"])) == ([1], ["x"])


def test_compacting_nothing_does_not_empty_a_snapshot(jobs):
    full, empty = (jobs.run(text, WHOLE, tag(primary_key=["n"])).path for text in ("n\n1\n", "n\n"))
    with pytest.raises(DataError, match="would empty"):
        compact(sources=[empty], sink={"path": full, "replace": True})
    assert values(full) == [1]


@pytest.mark.parametrize("kind", ["avro", "parquet", "jsonl"])
def test_a_job_in_place_keeps_what_earlier_runs_rejected(jobs, kind):
    sink, quarantine = jobs.sink(), jobs.sink(kind)
    jobs.run("n,m\n1,1\nx,2\n3,\n", sink=sink)
    for _ in range(2):
        result = jobs.run(sink["path"], WHOLE, sink=sink, quarantine=quarantine)
        assert (values(result.dataset), values(result.quarantine)) == ([1, 3], ["x"])
    assert result.rows_rejected == 0
    result = jobs.run(sink["path"], validate(required=["m"]), sink=sink, quarantine=quarantine)
    assert (values(result.dataset), values(result.quarantine)) == ([1], ["x", 3])


def test_rows_that_a_failed_run_in_place_rejected_are_judged_again(jobs):
    settings = {"sink": jobs.sink(), "quarantine": jobs.quarantine}
    path = jobs.run("n\n1\nx\n", **settings).path
    for _ in range(2):
        with pytest.raises(ValidationFailedError):
            jobs.run(path, WHOLE, validate(max_rejected_rows=0), **settings)
        assert (values(path), values(jobs.quarantine["path"])) == (["1", "x"], ["x"])
    assert rows_of(jobs.run(path, **settings).quarantine) == []


def test_a_job_in_place_does_not_drop_the_protected_values_of_rejected_rows(jobs):
    sink = jobs.sink()
    jobs.run("n,email\n1,a@example.com\nx,b@example.com\n", sink=sink)
    with pytest.raises(DataError, match="does not keep the protected column 'email'"):
        jobs.run({"path": sink["path"], "protect": ["email"]}, WHOLE, sink=sink, quarantine=jobs.quarantine)
    assert values(sink["path"]) == ["1", "x"]


def test_a_quarantine_does_not_replace_another_dataset(jobs):
    other = jobs.sink()
    jobs.run("n\n1\n", sink=other)
    with pytest.raises(JobError, match="is not a quarantine"):
        jobs.run("n\n2\n", quarantine=other)
    assert values(other["path"]) == ["1"]


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "1.csv").write_text("n\n1\n")
    return tmp_path / "in"


@pytest.mark.parametrize("output", ["sink", "quarantine"])
@pytest.mark.parametrize("kind", ["csv", "text"])
@pytest.mark.parametrize("pattern", ["**", "**/*", "*/*", "{{unit}}/*"])
def test_a_glob_may_not_match_the_parts_of_an_output(jobs, inbox, pattern, kind, output):
    settings = {"sink": jobs.sink(), output: {"type": "jsonl", "path": inbox / "out"}, "units": {"unit": ["out"]}}
    with pytest.raises(JobError, match=r"lies within the source|would replace the source"):
        ingest(source={"type": kind, "path": f"{inbox}/{pattern}"}, **settings)
    assert not (inbox / "out").exists()


@pytest.mark.parametrize("pattern", ["", "*.csv", "**/*.csv"])
def test_a_source_that_passes_over_parts_may_hold_its_sink(inbox, pattern):
    for _ in range(2):
        result = ingest(
            source={"type": "csv", "path": f"{inbox}/{pattern}"}, sink={"type": "avro", "path": inbox / "o"}
        )
        assert values(result.dataset) == ["1"]


def test_a_sink_may_not_be_one_of_several_datasets_that_the_job_reads(jobs):
    first, _ = (jobs.run("n\n1\n").path for _ in range(2))
    with pytest.raises(JobError, match="lies within the source"):
        jobs.run(f"{jobs.folder}/out*", sink={"type": "parquet", "path": first})
