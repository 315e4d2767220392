"""Tune the process for a job, in ways that are safe where other code runs too, as in an Airflow task."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_OBJECTS_PER_COLLECTION = 500_000
_LARGEST_REUSED_BYTES = 31 * 2**20


@contextmanager
def rare_garbage_collection() -> Iterator[None]:
    """Collect garbage seldom during the block. A job's imports create many objects, and almost no garbage."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@cache
def reuse_freed_memory() -> None:
    """Make the allocator reuse the memory of large numpy arrays, since page faults are slow.

    glibc gives a block back to the system only if it is larger than any freed so far, with a ceiling of 32 MiB. So
    freeing one untouched block is enough, and no setting changes.
    """
    import numpy as np

    np.empty(_LARGEST_REUSED_BYTES, np.uint8)
