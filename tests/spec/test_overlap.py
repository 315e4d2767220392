"""A job may write inside a source's folder only where the source excludes it."""

import pytest

from airflow_provider_megadiff import JobError, compare, ingest


@pytest.mark.parametrize("exclude", ["out", "out/", "o*", "**/out"])
def test_an_excluded_folder_may_be_written(write, tmp_path, exclude):
    write("a.jsonl", '{"id": 1}\n')
    source = {"type": "json", "path": tmp_path, "exclude": exclude}
    for _ in range(2):
        assert ingest(source=source, sink={"type": "jsonl", "path": tmp_path / "out" / "rows"}).rows_read == 1
        assert compare(source, source, out=tmp_path / "out" / "result").summary.equal == 1


@pytest.mark.parametrize("exclude", ["other", "part-0*", "summary.json"])
def test_any_other_is_refused(write, tmp_path, exclude):
    write("a.jsonl", '{"id": 1}\n')
    source = {"type": "json", "path": tmp_path, "exclude": exclude}
    with pytest.raises(JobError, match="within the source"):
        ingest(source=source, sink={"type": "jsonl", "path": tmp_path / "out"})
    with pytest.raises(JobError, match="among the files"):
        compare(source, source, out=tmp_path / "out")
