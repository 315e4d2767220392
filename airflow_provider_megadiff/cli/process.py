"""Settings for a process that runs one command and nothing else. A library may not make them for its host."""

import ctypes
import gc
import io
import logging
import os
import signal
import sys
import warnings

from airflow_provider_megadiff.report.visible import show_invisible

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def prepare() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that temporary files and parts are removed
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {show_invisible(str(message))}\n"
    logging.getLogger("airflow_provider_megadiff").addHandler(logging.StreamHandler())
    # The rest takes a third off the time of a small job.
    gc.set_threshold(500_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if {"compare", "ingest", "compact", "show"}.intersection(sys.argv[1:2]):
        _start_arrow_without_pandas()
        _reuse_memory()


def _reuse_memory() -> None:
    """glibc would give each large numpy array back to the system, and then fault its pages in again."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_TRIM_THRESHOLD, 128 * 2**20)


def _start_arrow_without_pandas() -> None:
    """Arrow imports pandas for its first array, just to ask whether that is a Series. It still does so on demand."""
    import pyarrow as pa

    sys.meta_path.insert(0, finder := _NoPandas())
    pa.array([None, 0.5])
    sys.meta_path.remove(finder)


class _NoPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)
