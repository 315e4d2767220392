"""What a run stores of its differing keys, how two runs are compared, and what retention removes."""

import os
import uuid
from datetime import UTC, datetime, timedelta

import boto3
import pyarrow as pa
import pytest

from airflow_provider_megadiff import compare, ingest
from airflow_provider_megadiff.diff import differing_keys
from airflow_provider_megadiff.fs.paths import locate
from airflow_provider_megadiff.jobs.history.keys import track_keys
from airflow_provider_megadiff.jobs.history.records import IndexEntry, add_to_index, find_run_before, write_record
from airflow_provider_megadiff.jobs.history.retention import expire_reports
from airflow_provider_megadiff.spec.access import FileAccess, no_connections
from tests.support.docs import ROOT

NOW = datetime(2026, 3, 1, tzinfo=UTC)
TRY = "0198a1b2-0000-7000-8000-000000000001"


def local(path):
    return locate(str(path), None, no_connections)


def compare_rows(changed=(), missing=(), extra=(), **settings):
    left = pa.table({"id": list(range(10)), "v": [0] * 10})
    ids = [key for key in range(10) if key not in missing] + list(extra)
    return compare(left, pa.table({"id": ids, "v": [int(key in changed) for key in ids]}), **{"keys": "id"} | settings)


@pytest.fixture
def track(tmp_path):
    """Record a comparison as the run after the last one."""
    runs = [None]

    def record(result, label=None):
        entry, folder = IndexEntry(f"run_{len(runs)}", uuid.uuid4()), local(tmp_path / str(len(runs)))
        found = track_keys(
            result.summary, result.evidence.keys, folder, try_id=entry.try_id, label=label, before=runs[-1]
        )
        write_record(folder, found)
        runs.append((entry, folder))
        return found.keys if isinstance(found.keys, str) else (found.keys.new, found.keys.persisting, found.keys.healed)

    return record


def test_a_key_persists_in_any_kind_of_difference_and_counts_once(track):
    assert track(compare_rows(changed=[1, 2], missing=[3], extra=[20, 20])) == "first_run"
    assert track(compare_rows(changed=[3, 4], missing=[1], extra=[21, 21, 22])) == (3, 2, 2)
    assert track(compare_rows()) == (0, 0, 5)


def test_a_csv_key_is_the_same_beside_numbers_and_beside_text(track, tmp_path):
    (tmp_path / "a.csv").write_text("id\n1\n2\n")
    track(compare(tmp_path / "a.csv", pa.table({"id": [2]}), keys="id"))
    assert track(compare(tmp_path / "a.csv", pa.table({"id": ["2"]}), keys="id")) == (0, 1, 0)


def test_nothing_is_stored_of_a_masked_or_protected_key(track, tmp_path):
    (tmp_path / "a.csv").write_text("id,v\n1,5\n")
    protected = compare(
        {"path": tmp_path / "a.csv", "protect": ["id"]}, pa.table({"id": [2], "v": [5]}), keys=["v", "id"]
    )
    for result in (compare_rows(changed=[1], rules=[{"path": "id", "mask": True}]), protected):
        assert (track(result), len(result.evidence.keys.read())) == ("protected", 0)
    assert not list(tmp_path.rglob("keys.bin"))
    assert track(compare_rows()) == "protected"


def test_nothing_is_stored_of_an_encrypted_key(track, tmp_path):
    keyring = {"path": ROOT / "tests" / "fixtures" / "format-1" / "keyring.json"}
    steps = [{"type": "encrypt", "fields": ["id"], "keyring": keyring}]
    ingest(source=pa.table({"id": ["a"]}), steps=steps, sink={"type": "parquet", "path": tmp_path / "sealed"})
    result = compare(tmp_path / "sealed", pa.table({"id": ["b"]}), keys="id", keyring=keyring)
    assert (track(result), len(result.evidence.keys.read())) == ("protected", 0)


@pytest.mark.parametrize(
    ("settings", "label", "cause"),
    [
        ({"keys": []}, None, "no_keys"),
        ({"count_only": True}, None, "no_keys"),
        ({"keys": ["id", "v"]}, None, "other_keys"),
        ({}, "another table", "other_keys"),
    ],
)
def test_keys_are_not_called_healed_where_that_is_unknown(track, settings, label, cause):
    track(compare_rows(changed=[1]))
    assert track(compare_rows(**settings), label) == cause


def test_a_window_that_moved_is_noticed(tmp_path):
    (file := tmp_path / "a.csv").write_text("id,day\n1,2026-01-01\n2,2026-01-02\n")

    def digest(end, **settings):
        source = {"path": file, "window": {"field": "day", "start": "2026-01-01", "end": end}} | settings
        result = compare(source, file, keys="id")
        arguments = {"try_id": uuid.uuid4(), "label": None, "before": None}
        return track_keys(result.summary, result.evidence.keys, local(tmp_path), **arguments).source_digest

    assert digest("2026-01-02") == digest("2026-01-02") != digest("2026-01-03")
    assert digest("2026-01-02", steps=[{"type": "filter", "where": "id <> '7'"}]) is None


def test_too_many_keys_are_dropped_whole(track, monkeypatch):
    monkeypatch.setattr(differing_keys, "MAX_TRACKED_KEYS", 3)
    assert track(compare_rows(changed=[1, 2], missing=[3, 4])) == "too_many"
    assert track(compare_rows(changed=[1, 2, 3])) == "earlier_keys_missing"


def test_the_stored_history_is_still_read(tmp_path):
    stored = local(ROOT / "tests" / "fixtures" / "history-1")
    entry = find_run_before(stored / "index", NOW)
    assert entry == ("run_1", uuid.UUID(TRY))
    result = compare_rows(changed=[2, 3, 4])
    arguments = {"try_id": uuid.uuid4(), "label": None, "before": (entry, stored / "try")}
    keys = track_keys(result.summary, result.evidence.keys, local(tmp_path), **arguments).keys
    assert (keys.new, keys.persisting, keys.healed) == (2, 1, 1)


def test_the_run_before_is_found_by_its_time_and_its_last_try(tmp_path):
    for days, number in [(0, 1), (-40, 3), (-40, 2), (-90, 4), (5, 5)]:
        add_to_index(local(tmp_path), NOW + timedelta(days), IndexEntry(f"day {days}", uuid.UUID(int=number)))
    assert find_run_before(local(tmp_path), NOW) == ("day -40", uuid.UUID(int=3))
    assert find_run_before(local(tmp_path), NOW - timedelta(90)) is None


def test_retention_removes_only_old_values_in_the_folders_of_tries(tmp_path):
    old = [f"d/r/t/{TRY}/{name}" for name in ("report.html", "keys.bin", "cause.txt", "tables/a/report.html")]
    old += [f"d/r/t/3/{TRY}/report.html"]
    spared = [f"d/r/t/{TRY}/{name}" for name in ("summary.json", "record.json", "tables/a/summary.json")]
    spared += ["orders/report.html", f"d/new/t/{TRY}/report.html"]
    for name in old + spared:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
        os.utime(tmp_path / name, ((NOW - timedelta(6 if "/new/" in name else 8)).timestamp(),) * 2)
    assert expire_reports(local(tmp_path), 7, NOW) == len(old)
    assert [name for name in old + spared if (tmp_path / name).exists()] == spared


def test_retention_in_s3(moto):
    boto3.client("s3", endpoint_url=moto).create_bucket(Bucket="retention")
    reports = locate("s3://retention/reports", "aws", lambda *_: FileAccess({"endpoint_url": moto}))
    (report := reports / f"d/r/t/{TRY}/report.html").write_bytes(b"values")
    assert [expire_reports(reports, 7, datetime.now(UTC) + timedelta(days)) for days in (6, 8)] == [0, 1]
    assert not report.exists()


@pytest.mark.parametrize(
    ("name", "content"), [("keys.bin", bytes(9)), ("keys.bin", bytes(16)), ("record.json", b'{"format": 1, "try')]
)
def test_a_damaged_run_does_not_keep_later_ones_out_of_the_history(track, tmp_path, name, content):
    track(compare_rows(changed=[1, 2]))
    (tmp_path / "1" / name).write_bytes(content)
    assert track(compare_rows(changed=[2, 3])) == "earlier_keys_missing"
    assert track(compare_rows(changed=[3])) == (0, 1, 1)


def test_other_files_in_the_index_are_passed_over(tmp_path):
    entry = IndexEntry("first", uuid.UUID(TRY))
    add_to_index(local(tmp_path), NOW, entry)
    (tmp_path / "2026-03" / f"02T000000.000000_{TRY} copy").write_text("second")
    assert find_run_before(local(tmp_path), NOW + timedelta(9)) == entry
