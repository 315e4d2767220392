import os
import signal
import stat
import subprocess
import sys
import threading
import time

import numpy as np
import pyarrow as pa
import pytest

from airflow_provider_megadiff import DataError, Monitor, TransientError, compare
from airflow_provider_megadiff.runtime import memory
from airflow_provider_megadiff.runtime.memory import default_memory_limit
from airflow_provider_megadiff.runtime.partitioning import Partitioner, add_hash
from airflow_provider_megadiff.runtime.spill import SpillBuffer
from airflow_provider_megadiff.runtime.workspace import local_workspace, private_folder


def test_the_default_limit_respects_the_container(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_CONTAINER_LIMITS", [tmp_path / "absent", tmp_path / "memory.max"])
    (tmp_path / "memory.max").write_text("max\n")
    assert default_memory_limit() == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    (tmp_path / "memory.max").write_text("600000000\n")
    assert default_memory_limit() == 300_000_000


def test_a_killed_runs_folder_is_removed_by_the_next_and_a_live_one_is_not(tmp_path):
    script = (
        "import sys; from airflow_provider_megadiff.runtime.workspace import private_folder\n"
        "with private_folder(sys.argv[1]) as folder: print(folder.name, flush=True); sys.stdin.read()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        theirs = tmp_path / other.stdout.readline().decode().strip()
        assert stat.S_IMODE(theirs.stat().st_mode) == 0o700
        with private_folder(str(tmp_path)):
            assert (theirs / "lock").exists()
        other.send_signal(signal.SIGKILL)
    with private_folder(str(tmp_path)):
        assert not theirs.exists()
    assert not list(tmp_path.iterdir())


def test_the_first_failure_is_raised_and_not_the_cancellation_that_it_causes():
    slow_started = threading.Event()

    def task(name):
        if name == "fails":
            slow_started.wait()
            raise DataError("the cause")
        if name == "slow":
            slow_started.set()
            time.sleep(0.3)
        workspace.monitor.check(wait=30)

    with local_workspace(None, None, Monitor(), threads=2) as workspace, pytest.raises(DataError, match="the cause"):
        workspace.map(lambda names: workspace.map(task, names), [["fails", "slow"], ["cancelled"]])


def test_partitions_fit_in_memory_and_keep_each_key_together():
    keys = np.concatenate([np.arange(400_000), np.zeros(100_000, np.int64)])
    with local_workspace(300_000, None, Monitor()) as workspace:
        partitioner = Partitioner(1, workspace)
        for batch in pa.table({"key": keys}).to_batches(100_000):
            partitioner.add(0, add_hash(batch, ["key"], workspace))
        partitions = [
            (part.fits, pa.Table.from_batches(part.inputs[0]())["key"].to_numpy()) for part in partitioner.partitions()
        ]
    assert sum(len(found) for _, found in partitions) == len(keys)
    assert sum(len(np.unique(found)) for _, found in partitions) == 400_000
    assert [0 in found for fits, found in partitions if not fits] == [True]


def test_a_full_disk_is_a_transient_error_and_no_verdict(monkeypatch):
    def write(spool, batch):
        with open("/dev/full", "wb") as file:
            file.write(b"rows")

    monkeypatch.setattr(SpillBuffer, "write", write)
    table = pa.table({"id": np.arange(500_000)})
    with pytest.raises(TransientError, match="disk is full"):
        compare(table, table, memory_limit="16MB")
