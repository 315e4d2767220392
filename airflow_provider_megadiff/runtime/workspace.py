"""The resources of one process: a private folder, a memory budget and a thread pool."""

import fcntl
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from airflow_provider_megadiff.errors import CancelledError, JobError
from airflow_provider_megadiff.monitor import CURRENT, Monitor
from airflow_provider_megadiff.runtime.spill_cipher import SpillCipher

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

S = TypeVar("S")
T = TypeVar("T")

_PREFIX = "megadiff-run-"


@contextmanager
def private_folder(parent: str | None = None) -> Iterator[Path]:
    """A temporary folder that only this user can read. Folders that killed runs left behind are removed first."""
    try:
        _remove_abandoned(Path(parent or tempfile.gettempdir()))
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    except OSError as error:
        raise JobError(f"Cannot make a temporary folder in {parent}: {error.strerror}. Set 'temp_folder'.") from None
    # The lock dies with the process. It gets its name only once it is held, so no other run takes it for abandoned.
    with (folder / "locking").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (folder / "locking").rename(folder / "lock")
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError), (folder / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder)


class Workspace:
    """One process's means: a private folder, a memory limit and some threads."""

    def __init__(self, folder: Path, memory: int, threads: int, monitor: Monitor) -> None:
        self.folder = folder
        self.memory = memory
        self.threads = threads
        self.monitor = monitor
        self.seal = SpillCipher()
        self._free = memory // 8
        self._failure: BaseException | None = None
        self._lock = threading.Lock()

    def reserve(self, size: int) -> bool:
        """Ask whether spools may keep so many more bytes in memory. A negative size gives them back."""
        with self._lock:
            granted = size <= self._free
            self._free -= size * granted
            return granted

    def map(self, task: Callable[[S], T], items: Iterable[S]) -> list[T]:
        """Run a task on each item, on all the threads. The first failure, or an interrupt, stops the others."""
        with ThreadPoolExecutor(self.threads, "megadiff", CURRENT.set, (self.monitor,)) as pool:
            try:
                futures = [pool.submit(task, item) for item in items]
                for future in as_completed(futures):
                    future.result()
            except BaseException as error:
                # Calls nest, and one that is merely cancelled may end before the one that failed.
                self._failure = self._failure or error
                pool.shutdown(wait=False, cancel_futures=True)
                self.monitor.cancel()
                if isinstance(error, CancelledError):
                    raise self._failure from None
                raise
        return [future.result() for future in futures]

    @cached_property
    def _database(self) -> "DuckDBPyConnection":
        import duckdb

        return duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "memory_limit": f"{max(self.memory // 2, 2**27)}B",
                "python_enable_replacements": False,
                "temp_directory": str(self.folder / "duckdb"),
                "threads": self.threads,
            }
        )

    @contextmanager
    def sql(self) -> Iterator["DuckDBPyConnection"]:
        """A DuckDB connection for one thread. What it spills is not encrypted, so give it no protected value."""
        with self._lock:
            connection = self._database.cursor()
        with connection, self.monitor.stopping(connection.interrupt):
            connection.execute("SET enable_progress_bar = false")
            yield connection

    def close(self) -> None:
        if "_database" in vars(self):
            self._database.close()
