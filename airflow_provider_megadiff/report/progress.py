"""Show the progress of a run: a bar on a terminal, and an occasional line elsewhere."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.report.visible import show_invisible

_LINE_SECONDS = 10.0
_FRAME_SECONDS = 0.1
_QUIET_SECONDS = 0.5


class _Counter(Monitor):
    """Counts the rows of the current phase."""

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.Lock()
        self.phase, self.rows, self.started = "Starting", 0, time.monotonic()
        self.total: int | None = None

    def begin(self, phase: str, total_rows: int | None = None) -> None:
        with self._lock:
            self.phase, self.rows, self.total, self.started = show_invisible(phase), 0, total_rows, time.monotonic()

    def advance(self, rows: int) -> None:
        with self._lock:
            self.rows += rows

    def status(self) -> str:
        """Describe the rows done so far, and the time that they took."""
        with self._lock:
            rows, total, seconds = self.rows, self.total, time.monotonic() - self.started
        # A total may be a store's estimate, and so too low.
        done = f"{rows:,} of {total:,} rows ({100 * rows // total}%)" if total and rows <= total else f"{rows:,} rows"
        return f"{done} in {timedelta(seconds=int(seconds))}"


class LogMonitor(_Counter):
    """Logs the start of each phase, and its progress every so many seconds while rows keep coming."""

    def __init__(self, logger: logging.Logger, every: float = _LINE_SECONDS) -> None:
        super().__init__()
        self._logger, self._every = logger, every
        self._logged = time.monotonic()

    def begin(self, phase: str, total_rows: int | None = None) -> None:
        """Log the start of a phase."""
        super().begin(phase, total_rows)
        self._logged = time.monotonic()
        self._logger.info("%s", self.phase)

    def advance(self, rows: int) -> None:
        """Count rows, and log the progress if the last line is old enough."""
        super().advance(rows)
        now = time.monotonic()
        if now - self._logged >= self._every:
            self._logged = now
            self._logger.info("%s: %s", self.phase, self.status())


@contextmanager
def watch(every: float = _LINE_SECONDS) -> Iterator[Monitor]:
    """Show progress on standard error. A short run shows nothing."""
    counter, stopped = _Counter(), threading.Event()

    def print_lines() -> None:
        while not stopped.wait(every):
            print(f"{counter.phase}: {counter.status()}", file=sys.stderr, flush=True)

    def draw_bar() -> None:
        if not stopped.wait(_QUIET_SECONDS):
            _animate(counter, stopped.wait)

    thread = threading.Thread(target=draw_bar if sys.stderr.isatty() else print_lines, daemon=True)
    thread.start()
    try:
        yield counter
    finally:
        stopped.set()
        thread.join()


def _animate(counter: _Counter, stopped: Callable[[float], bool]) -> None:
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    with Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False) as live:
        while True:
            line = Table.grid(padding=(0, 2))
            line.add_row(
                Text(counter.phase, no_wrap=True, overflow="ellipsis"),
                ProgressBar(counter.total or None, counter.rows, width=20),
                Text(counter.status(), "dim", no_wrap=True),
            )
            live.update(line, refresh=True)
            if stopped(_FRAME_SECONDS):
                return
