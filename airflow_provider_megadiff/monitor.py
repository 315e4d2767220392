"""Watching and stopping a run from outside."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from airflow_provider_megadiff.errors import CancelledError


class Monitor:
    """Receives a run's progress, and can cancel it. Any thread, or a signal handler, may call it."""

    def __init__(self) -> None:
        self._cancelled = threading.Event()
        self._stoppers: list[Callable[[], object]] = []

    def begin(self, phase: str, total_rows: int | None = None) -> None:
        """Report that a phase starts, and the one before it is over. Override this to show progress."""

    def advance(self, rows: int) -> None:
        """Report that the current phase has processed this many more rows. Override this to show progress."""

    def cancel(self) -> None:
        """Stop the run soon. It raises `CancelledError`, and commits nothing."""
        self._cancelled.set()
        for stop in list(self._stoppers):
            stop()

    def check(self, wait: float = 0) -> None:
        """Raise if the run is cancelled now, or within `wait` seconds."""
        if self._cancelled.wait(wait) if wait else self._cancelled.is_set():
            raise CancelledError("The run was cancelled.")

    @contextmanager
    def stopping(self, stop: Callable[[], object]) -> Iterator[None]:
        """Let `cancel` call `stop` during work that cannot check for itself."""
        self._stoppers.append(stop)
        try:
            self.check()
            yield
        except Exception:
            self.check()
            raise
        finally:
            self._stoppers.remove(stop)


class _JobMonitor(Monitor):
    """Reports to the first of its parents and obeys them all, but can be cancelled without them."""

    def __init__(self, parents: tuple[Monitor, ...]) -> None:
        super().__init__()
        self._parents = parents

    def begin(self, phase: str, total_rows: int | None = None) -> None:
        self._parents[0].begin(phase, total_rows)

    def advance(self, rows: int) -> None:
        self._parents[0].advance(rows)

    def check(self, wait: float = 0) -> None:
        for parent in self._parents:
            parent.check()
        super().check(wait)


@contextmanager
def job_monitor(*parents: Monitor) -> Iterator[Monitor]:
    """Make the current monitor of one job. A job that fails cancels it, and not the parents, which others may use."""
    monitor = _JobMonitor(parents)
    token = CURRENT.set(monitor)
    for parent in parents:
        parent._stoppers.append(monitor.cancel)
    try:
        yield monitor
    finally:
        for parent in parents:
            parent._stoppers.remove(monitor.cancel)
        CURRENT.reset(token)


CURRENT: ContextVar[Monitor] = ContextVar("monitor")
"""The monitor of the run that this thread works for. Splits are picklable, so they cannot carry one."""


def current_monitor() -> Monitor:
    """Return this thread's monitor, so that a store can stop waiting for a server when the run is cancelled."""
    return CURRENT.get(Monitor())
