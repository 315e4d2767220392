"""A snapshot that is copied or rewritten by an ingest still knows the window of each row."""

import json

import pytest

from airflow_provider_megadiff import all_strings, compact, ingest

TAG = {"type": "tag", "primary_key": ["id"], "delta": ["version"]}
JOBS = {
    "copy": {},
    "filter": {"steps": [{"type": "filter", "where": "id > 0"}]},
    "quarantine": {"quarantine": {"type": "jsonl", "path": "rejects"}},
}


def load_day(folder, day, ids, value):
    rows = [{"id": key, "version": 1, "at": f"2024-01-0{day}T01:00:00Z", "value": value} for key in ids]
    (folder / "day.jsonl").write_text("\n".join(map(json.dumps, rows)))
    window = {"field": "at", "start": f"2024-01-0{day}", "end": f"2024-01-0{day + 1}"}
    source = {"type": "json", "path": "day.jsonl", "window": window}
    ingest(source=source, steps=[TAG], sink={"type": "avro", "path": f"days/{day}"})


@pytest.mark.parametrize("path", ["copy", "snapshot"])
@pytest.mark.parametrize("settings", JOBS.values(), ids=JOBS)
def test_a_reload_corrects_a_snapshot_that_was_ingested(settings, path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load_day(tmp_path, 1, [0, 1, 2], "wrong")
    load_day(tmp_path, 2, [2, 3], "later")
    compact(sources=["days/*"], sink="snapshot")
    ingest(source="snapshot", sink={"type": "parquet", "path": path}, **settings)

    load_day(tmp_path, 1, [0, 1, 2], "right")
    compact(sources=[path, "days/1"], sink=path)
    values = {row["id"]: json.loads(row["value"]) for row in all_strings(path).to_pylist()}
    assert values == {"0": "right", "1": "right", "2": "later", "3": "later"}
