"""How much memory a session may use, and how much of it is taken."""

import os
import threading
from contextlib import suppress
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def default_memory_limit() -> int:
    """Return half of the memory of the machine, or of the container if that has less."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no container, or the word "max"
            sizes.append(int(Path(file).read_text()))
    return min(sizes) // 2


class StagingBudget:
    """The memory that staged rows may take: an eighth of the limit. All the jobs of a session share it.

    Attributes:
        reserved: The bytes that are taken now.
    """

    def __init__(self, memory_limit: int) -> None:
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
