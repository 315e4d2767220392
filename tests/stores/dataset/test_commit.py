"""Whatever happens to a writer, the dataset is the old one or the new one, whole."""

import errno
import os
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count
from pathlib import Path

import pyarrow as pa
import pytest

from airflow_provider_megadiff.errors import CancelledError, DataError, JobError, TransientError
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.spec.source import Window
from airflow_provider_megadiff.stores.dataset import folder
from airflow_provider_megadiff.stores.registry import open_source
from airflow_provider_megadiff.stores.sink import Draft
from airflow_provider_megadiff.values.schema import Column, Schema
from tests.support.datasets import table_of, write_parts
from tests.support.docs import ROOT

pytestmark = pytest.mark.xdist_group("datasets")

MAY, JUNE = (Window(field="at", start=f"2024-0{month}-01", end=f"2024-0{month + 1}-01") for month in (5, 6))


def test_a_commit_leaves_one_copy_and_spares_other_files(place):
    (place.folder / "part-00000.jsonl").write_bytes(b"mine")
    place.write(1, 2)
    place.write(3)
    assert place.ids() == [3]
    assert len(place.names()) == 3
    assert (place.folder / "part-00000.jsonl").read_bytes() == b"mine"


@pytest.mark.parametrize(("name", "warnings"), [("old.parquet", 1), ("README.md", 0)])
def test_the_commit_that_hides_plain_files_says_so(place, caplog, name, warnings):
    (place.folder / name).write_bytes(b"mine")
    place.write(1)
    place.write(2)
    assert caplog.text.count(f"holds other data files, such as {name}") == warnings


def test_a_writer_killed_at_every_step(place, tmp_path):
    command = [sys.executable, "-m", "tests.stores.dataset.killed_writer", place.path, *filter(None, [place.endpoint])]
    last = int(subprocess.check_output(command, cwd=ROOT, env=os.environ | {"TMPDIR": str(tmp_path)}))
    outcomes = []
    for step in range(last):
        killed = replace(place, path=f"{place.path}/{step}")
        outcomes.append(killed.ids())
        killed.write(5)
        assert (killed.ids(), len(killed.names())) == ([5], 2)
    old, new = outcomes.count([1, 2]), outcomes.count([3, 4])
    assert outcomes == [[1, 2]] * old + [[3, 4]] * new
    assert old >= 3
    assert new >= 2


@pytest.mark.parametrize("existed", [False, True])
@pytest.mark.parametrize("early", [False, True])
def test_of_two_writers_the_later_loses(place, existed, early):
    if existed:
        place.write(0)
    with place.writer() as loser:
        if early:
            draft = write_parts(loser, {"id": [1]})
        place.write(2)
        if not early:
            draft = write_parts(loser, {"id": [1]})
        with pytest.raises(TransientError, match="Another job changed"):
            loser.commit(draft)
    assert (place.ids(), len(place.names())) == ([2], 2)


def test_of_writers_that_commit_at_the_same_moment_one_wins(local):
    def race(number):
        with local.writer() as writer:
            draft = write_parts(writer, {"id": [number]})
            together.wait()
            try:
                writer.commit(draft)
            except TransientError:
                return []
        return [number]

    together = threading.Barrier(4, timeout=60)
    for _ in range(15):
        with ThreadPoolExecutor(4) as pool:
            winners = [number for won in pool.map(race, range(4)) for number in won]
        assert (local.ids(), len(local.names())) == (winners, 2)


def test_a_winner_spares_the_parts_of_the_next_writer(place, monkeypatch):
    def remove_late(self, files):
        monkeypatch.undo()
        place.write(3)
        self.remove(files)

    place.write(1)
    monkeypatch.setattr(folder.Folder, "remove", remove_late)
    place.write(2)
    assert place.ids() == [3]


def test_a_reader_during_a_commit(place):
    place.write(1, 2)
    with place.writer() as writer, open_source(place.sink().dataset, place.resolve) as reading:
        draft = write_parts(writer, {"id": [3]})
        assert place.ids() == table_of(reading)["id"].to_pylist() == [1, 2]
        writer.commit(draft)
        with pytest.raises(TransientError, match="was replaced while it was being read"):
            table_of(reading)
    assert place.ids() == [3]


def test_a_full_disk_at_every_write(local, monkeypatch):
    def fsync(file):
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")

    local.write(1)
    before = local.names()
    monkeypatch.setattr(os, "fsync", fsync)
    for failing in range(4):  # noqa: B007 - two parts, the manifest and the folder
        calls = count()
        with pytest.raises(TransientError, match="the disk is full"):
            local.write(2, 3)
        assert (local.ids(), local.names()) == ([1], before)


@pytest.mark.parametrize("failing", range(3))  # two parts and the manifest
def test_a_full_bucket_at_every_write(s3, monkeypatch, failing):
    def limited(*request, **conditions):
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")
        put(*request, **conditions)

    s3.write(1)
    put, calls = folder._S3Folder._put, count()
    monkeypatch.setattr(folder._S3Folder, "_put", limited)
    with pytest.raises(TransientError, match="the disk is full"):
        s3.write(2, 3)
    assert s3.ids() == [1]
    s3.write(4)
    assert (s3.ids(), len(s3.names())) == ([4], 2)


@pytest.mark.parametrize("retried", [False, True])
def test_a_commit_whose_answer_is_lost_still_counts(s3, monkeypatch, retried):
    def unanswered(self, expected, data):
        assert swap(self, expected, data)
        if retried:
            return swap(self, expected, data)
        raise TransientError("no answer")

    s3.write(1)
    swap = folder._S3Folder.swap
    monkeypatch.setattr(folder._S3Folder, "swap", unanswered)
    s3.write(2)
    assert (s3.ids(), len(s3.names())) == ([2], 2)


def test_a_commit_that_arrives_after_its_writer_gave_up_finds_its_parts(s3, monkeypatch):
    def delayed(*request):
        requests.append(request)
        raise TransientError("no answer")

    s3.write(1)
    requests = []
    with monkeypatch.context() as patch:
        patch.setattr(folder._S3Folder, "swap", delayed)
        with pytest.raises(TransientError):
            s3.write(2)
    assert s3.ids() == [1]
    assert folder._S3Folder.swap(*requests[0])
    assert s3.ids() == [2]


def test_a_failed_task_or_check_leaves_nothing(place):
    def fail_at_two(split):
        yield from split.read()
        if next(split.read())["id"][0].as_py() == 2:
            raise DataError("bad row")

    with pytest.raises(DataError, match="bad row"), place.writer() as writer:
        write_parts(writer, {"id": [1]}, {"id": [2]}, {"id": [3]}, work=fail_at_two)
    with place.writer() as writer:
        assert write_parts(writer, {"id": [1]}, {"id": [2]}).rows == 2
    assert not place.folder.exists()


def test_a_cancelled_run_commits_nothing(local):
    local.write(1)
    with local.writer() as writer:
        draft = write_parts(writer, {"id": [2]}, monitor=(monitor := Monitor()))
        monitor.cancel()
        with pytest.raises(CancelledError):
            writer.commit(draft, monitor)
    assert (local.ids(), len(local.names())) == ([1], 2)


def test_the_parts_of_a_task_that_ran_twice_count_once(local):
    with local.writer() as writer:
        parts = writer.prepare(Schema((Column("id", pa.int64()),)))
        attempts = [parts.write([pa.record_batch({"id": [1]})]) for _ in range(2)]
        writer.commit(Draft(parts, attempts[1]))
    assert (local.ids(), len(local.names())) == ([1], 2)


@pytest.mark.parametrize(("old", "new"), [(MAY, JUNE), (MAY, None), (None, JUNE)])
def test_another_window_is_replaced_only_on_request(local, old, new):
    local.write(0, window=old)
    local.write(1, window=old)
    with pytest.raises(JobError, match="Put the window in the sink's path, or set 'replace: true'"):
        local.write(2, window=new)
    assert local.ids() == [1]
    local.write(2, window=new, replace=True)
    with open_source(local.sink().dataset, local.resolve) as reading:
        assert (reading.window, reading.rows) == (new, 1)


def test_a_private_dataset_is_for_this_user_alone(local):
    local.write(1, private=True)
    paths = [Path(local.path), *Path(local.path).iterdir()]
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600, 0o600]


def test_a_file_system_without_conditional_writes(local, tmp_path):
    memory = replace(local, path=f"memory://{tmp_path}")
    memory.write(1)
    with memory.writer() as loser:
        memory.write(2)
        draft = write_parts(loser, {"id": [3]})
        with pytest.raises(TransientError):
            loser.commit(draft)
    assert (memory.ids(), len(memory.names())) == ([2], 2)
    memory.folder.fs.rm(memory.folder.path, recursive=True)


def test_a_sink_that_is_a_file(local):
    local.folder.write_bytes(b"mine")
    with pytest.raises(JobError, match="A dataset needs a folder"):
        local.write(1)
    assert local.folder.read_bytes() == b"mine"


def test_a_path_that_no_file_can_have(local):
    with pytest.raises(JobError, match="path: a path cannot hold"):
        replace(local, path="a\0b").write(1)


def test_a_bucket_that_does_not_exist(s3):
    with pytest.raises(JobError, match="no such file, folder or bucket"):
        replace(s3, path="s3://missing/out").write(1)
