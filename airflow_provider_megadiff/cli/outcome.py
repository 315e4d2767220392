"""How a command ends: whatever goes wrong, in one message and a status that scripts can rely on."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from airflow_provider_megadiff.errors import JobError, MegadiffError, ValidationFailedError
from airflow_provider_megadiff.report.visible import show_invisible

DIFFERS, FAILED, STOPPED = 1, 2, 130


@contextmanager
def reported() -> Iterator[None]:
    """Python and typer would end some faults with the status 1, which says that the data differs."""
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(STOPPED)
    except Exception as error:
        with suppress(OSError):
            print(_message(error), file=sys.stderr)
        sys.exit(DIFFERS if isinstance(error, ValidationFailedError) else FAILED)


def _message(error: Exception) -> str:
    if isinstance(error, MegadiffError):
        return f"Error: {show_invisible(str(error))}"
    if os.environ.get("MEGADIFF_DEBUG"):
        return "".join(traceback.format_exception(error))
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"Error: megadiff met an unexpected {type(error).__name__} in {os.path.basename(frame.filename)}, "
        f"line {frame.lineno}. Set MEGADIFF_DEBUG=1 for the details, which may show data values."
    )


@contextmanager
def printing() -> Iterator[None]:
    """A reader that leaves early, as `head` does, is no fault and changes no status."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again on its way out
        if not isinstance(error, BrokenPipeError):
            raise JobError(f"Cannot print the result: {error.strerror}. Check where standard output leads.") from None
