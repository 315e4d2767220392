"""How much memory a session may use, how much of it is taken, and what one row may cost."""

import math
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.values.sizes import count_members, is_stored_whole, measure_rows

MEMORY_LIMIT: ContextVar[int] = ContextVar("memory_limit")
"""The limit of the session whose task is running."""

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

_COST_PER_BYTE, _COST_PER_MEMBER = 24, 350
"""Measured on a comparison in which all the members of one row's lists and maps differ."""
_MAX_COST_PER_BYTE = _COST_PER_BYTE + _COST_PER_MEMBER // 2  # in JSON, a member takes two bytes or more
_ROW_COST_IN_LIMITS = 2
"""A row may cost twice the limit. By default, that is all of the machine's memory."""
_MIN_LIMIT_FOR_ROWS = 256 * 10**6


def default_memory_limit() -> int:
    """Return half of the memory of the machine, or of the container if that has less."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no container, or the word "max"
            sizes.append(int(Path(file).read_text()))
    return min(sizes) // 2


def check_row_costs(batch: pa.RecordBatch, location: Callable[[int], str]) -> None:
    """Refuse a row that would take too much memory by itself, since no batch or spill can divide it.

    Args:
        batch: The rows. JSON text is best checked before it is parsed.
        location: Describes where a row of the batch is.
    """
    if (limit := MEMORY_LIMIT.get(None)) is None:
        return
    allowed = _ROW_COST_IN_LIMITS * max(limit, _MIN_LIMIT_FOR_ROWS)
    safe_size = allowed // _MAX_COST_PER_BYTE
    if batch.get_total_buffer_size() <= safe_size and all(map(is_stored_whole, batch.schema.types)):
        return
    sizes = measure_rows(batch.columns, batch.num_rows)
    for row in np.flatnonzero(sizes > safe_size).tolist():
        size, members = int(sizes[row]), sum(count_members(column[row : row + 1]) for column in batch.columns)
        cost = size * _COST_PER_BYTE + members * _COST_PER_MEMBER
        if cost > allowed:
            has_many_members = members * _COST_PER_MEMBER > size
            inside = f", with about {members:,} values in lists and maps" if has_many_members else ""
            needed = math.ceil(cost / _ROW_COST_IN_LIMITS / 10**6)
            raise DataError(
                f"{location(row)}: this row has {size / 10**6:,.0f} MB{inside}, and could take {cost / 10**6:,.0f} MB "
                f"of memory. Under this 'memory_limit', a row may take {allowed / 10**6:,.0f} MB. "
                f"Raise the limit to {needed}MB or more, or split the row."
            )


class StagingBudget:
    """The memory that staged rows may take: an eighth of the limit. All the jobs of a session share it.

    Attributes:
        memory_limit: The limit of the whole session.
        reserved: The bytes that are taken now.
    """

    def __init__(self, memory_limit: int) -> None:
        self.memory_limit = memory_limit
        self.reserved = 0
        self._size = memory_limit // 8
        self._lock = threading.Lock()

    def reserve(self, size: int) -> bool:
        """Take this many bytes if they are free, and tell whether they were."""
        with self._lock:
            if self.reserved + size > self._size:
                return False
            self.reserved += size
            return True

    def release(self, size: int) -> None:
        """Give back bytes that were reserved."""
        with self._lock:
            self.reserved -= size
