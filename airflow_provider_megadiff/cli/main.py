"""The entry point of the `megadiff` command, and the settings of its process.

These settings affect the whole process, so the Python API and the operators do not make them.
"""

import gc
import io
import logging
import os
import signal
import sys
import warnings

from airflow_provider_megadiff.cli.output import handle_errors
from airflow_provider_megadiff.report.visible import show_invisible
from airflow_provider_megadiff.runtime.process import rare_garbage_collection

_COMMANDS_WITHOUT_ROWS = {"keygen", "translate"}


def main() -> None:
    """Run the command that the arguments name, and exit with its status."""
    with rare_garbage_collection():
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
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start threads that we never use
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # the search reads every installed package's metadata
    command = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if not command.startswith("-") and command not in _COMMANDS_WITHOUT_ROWS:
        _import_arrow_without_pandas()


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
