"""The entry point of the `megadiff` command, and the settings of its process.

These settings affect the whole process, so the Python API and the operators do not make them.
"""

import ctypes
import gc
import io
import logging
import os
import signal
import sys
import warnings

from airflow_provider_megadiff.cli.output import handle_errors
from airflow_provider_megadiff.report.visible import show_invisible

_COMMANDS_WITHOUT_ROWS = {"keygen", "translate"}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def main() -> None:
    """Run the command that the arguments name, and exit with its status."""
    try:
        with handle_errors():
            configure_process()
            from airflow_provider_megadiff.cli.commands import app

            app(prog_name="megadiff")
    finally:
        gc.freeze()  # skip the garbage collection at exit


def configure_process() -> None:
    """Set up signals, warnings and logging, and tune the process for one short run."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that temporary files and parts are removed
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {show_invisible(str(message))}\n"
    logging.getLogger("airflow_provider_megadiff").addHandler(logging.StreamHandler())
    gc.set_threshold(500_000)  # imports create many objects and almost no garbage
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start threads that we never use
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # the search reads every installed package's metadata
    command = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if not command.startswith("-") and command not in _COMMANDS_WITHOUT_ROWS:
        _import_arrow_without_pandas()
        _keep_freed_memory()


def _keep_freed_memory() -> None:
    """Make glibc reuse the memory of large numpy arrays. By default it returns each, and page faults are slow."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt:
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 128 * 2**20)


def _import_arrow_without_pandas() -> None:
    """Hide pandas while Arrow builds its first array.

    Arrow would import pandas only to check that the input is not a Series, and that import takes longer than a small
    comparison. It has no setting for this. It remembers the answer, and still imports pandas when it really needs it.
    """
    import pyarrow as pa

    finder = _HidePandas()
    sys.meta_path.insert(0, finder)
    pa.array([None, 0.5])
    sys.meta_path.remove(finder)


class _HidePandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)
