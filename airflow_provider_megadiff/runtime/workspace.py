"""The resources of one job in one process: a private folder, a share of the memory, and threads."""

import fcntl
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeVar
from weakref import WeakSet

import pyarrow as pa

from airflow_provider_megadiff.errors import CancelledError, JobError
from airflow_provider_megadiff.monitor import CURRENT, Monitor
from airflow_provider_megadiff.runtime.memory import MEMORY_LIMIT, StagingBudget, default_memory_limit
from airflow_provider_megadiff.runtime.process import reuse_freed_memory
from airflow_provider_megadiff.runtime.spill_cipher import SpillCipher

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

S = TypeVar("S")
T = TypeVar("T")

_PREFIX = "megadiff-run-"
_MEMORY_PER_THREAD = 250_000_000


class Discardable(Protocol):
    """Holds rows that can be dropped."""

    def discard(self) -> None:
        """Drop the rows, and give back their memory and files."""


@contextmanager
def private_folder(parent: str | None = None) -> Iterator[Path]:
    """Make a temporary folder that only this user can read. Folders that killed runs left behind are removed first."""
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
    """The resources of one job in one process. Closing it releases them all.

    Attributes:
        folder: Where spill files go.
        memory: The bytes that the job may use.
        threads: How many tasks run at once.
        monitor: Receives the job's progress. A task that fails cancels it.
        cipher: Encrypts what is spilled.
    """

    def __init__(self, folder: Path, memory: int, threads: int, monitor: Monitor, budget: StagingBudget) -> None:
        self.folder = folder
        self.memory = memory
        self.threads = threads
        self.monitor = monitor
        self.cipher = SpillCipher()
        self._budget = budget
        self._reserved = 0
        self._buffers: WeakSet[Discardable] = WeakSet()
        self._failure: BaseException | None = None
        self._lock = threading.Lock()

    def reserve(self, size: int) -> bool:
        """Ask to keep this many more bytes of staged rows in memory, and tell whether there is room."""
        with self._lock:
            if not self._budget.reserve(size):
                return False
            self._reserved += size
            return True

    def release(self, size: int) -> None:
        """Give back bytes that were reserved."""
        with self._lock:
            self._budget.release(size)
            self._reserved -= size

    def discard_on_close(self, buffer: Discardable) -> None:
        """Empty a buffer when the job ends, even if something still refers to it, such as an error's traceback."""
        with self._lock:
            self._buffers.add(buffer)

    def map(self, task: Callable[[S], T], items: Iterable[S]) -> list[T]:
        """Run a task on each item, on all the threads. The first failure, or an interrupt, stops the others."""
        with ThreadPoolExecutor(self.threads, "megadiff", self._start_thread) as pool:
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

    def _start_thread(self) -> None:
        CURRENT.set(self.monitor)
        MEMORY_LIMIT.set(self._budget.memory_limit)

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
        """Open a DuckDB connection for one thread. What it spills is not encrypted, so give it no protected value."""
        with self._lock:
            connection = self._database.cursor()
        with connection, self.monitor.stopping(connection.interrupt):
            connection.execute("SET enable_progress_bar = false")
            yield connection

    def close(self) -> None:
        """Drop the job's staged rows, give back its memory, and close DuckDB."""
        for buffer in list(self._buffers):
            with suppress(OSError):  # the whole folder is removed next
                buffer.discard()
        self.release(self._reserved)
        if "_database" in vars(self):
            self._database.close()


def count_threads(memory: int) -> int:
    """Count the threads that the processors and this much memory allow."""
    return max(1, min(int(pa.cpu_count()), memory // _MEMORY_PER_THREAD))


@contextmanager
def local_workspace(
    memory_limit: int | None,
    temp_folder: str | None,
    monitor: Monitor,
    threads: int | None = None,
    budget: StagingBudget | None = None,
) -> Iterator[Workspace]:
    """Open a workspace. By default it has a budget of its own, and as many threads as its memory allows."""
    reuse_freed_memory()
    memory = memory_limit or default_memory_limit()
    threads = threads or count_threads(memory)
    with (
        private_folder(temp_folder) as folder,
        closing(Workspace(folder, memory, threads, monitor, budget or StagingBudget(memory))) as workspace,
    ):
        yield workspace
