"""Splits and tasks for tests of an engine. Executors import them from here."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pyarrow as pa

from airflow_provider_megadiff.errors import DataError


@dataclass
class Numbers:
    start: int
    end: int
    secret: str = ""

    def read(self):
        for first in range(self.start, self.end, 5):
            yield pa.record_batch({"n": pa.array(range(first, min(first + 5, self.end)), pa.int64())})

    def location(self, row):
        return f"number {self.start + row}"


@dataclass
class Growing:
    """A live source, which has one more row each time that it is read."""

    log: Path

    def read(self):
        with self.log.open("a") as file:
            file.write(".")
        yield from Numbers(0, len(self.log.read_text())).read()

    def location(self, row):
        return str(row)


def listed(split):
    return [
        (n, split.location(row)) for row, n in enumerate(n for batch in split.read() for n in batch["n"].to_pylist())
    ]


def counted(split):
    rows = 0
    for batch in split.read():
        rows += batch.num_rows
        yield batch
    return rows


def marked(split):
    for batch in split.read():
        yield batch.replace_schema_metadata({"mark": "kept"})


def marks(split):
    return {batch.schema.metadata[b"mark"] for batch in split.read()}


def one_key(split):
    for _ in split.read():
        yield pa.record_batch({"n": [7] * 10_000, "filling": ["x" * 100] * 10_000})


def part_numbers(part):
    return [sorted(n for batch in read() for n in batch["n"].to_pylist()) for read in part.inputs]


def part_rows(part):
    return sum(batch.num_rows for batch in part.inputs[0]())


def part_size(part):
    return part.fits, part_rows(part)


def refuse(split):
    raise DataError(f"{split.location(1)}: the value 'naïve' is wrong. Correct it.")


def crash(split):
    raise KeyError(split.locations.secret)


def hang(flag, split):
    flag.write_text(str(os.getpid()))
    time.sleep(60)
    flag.unlink()


def hanging_step(batch, flag):
    if len(batch):
        hang(Path(flag), None)
    return batch


def kill_executor_once(flag):
    """End the executor that runs this task, as a lost machine would."""
    try:
        os.close(os.open(flag, os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        return
    executor = next(parent for parent in psutil.Process().parents() if parent.name() == "java")
    assert any("CoarseGrainedExecutorBackend" in word for word in executor.cmdline())
    executor.kill()
    os.kill(os.getpid(), signal.SIGKILL)


def dying_part_numbers(flag, log, part):
    """The third of these tasks dies. There are two cores, so Spark has the result of another by then."""
    with log.open("a") as file:
        file.write(".")
    if log.stat().st_size >= 3:
        kill_executor_once(flag)
    return part_numbers(part)


def dying_step(batch, flag, at):
    """An ingest step that loses its executor when it meets one id."""
    if at in batch["id"].to_pylist():
        kill_executor_once(flag)
    return batch
