"""Reuse database connections, and what drivers load for them. For a small table, those cost more than its rows."""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

C = TypeVar("C")

_MAX_IDLE_SECONDS = 30
"""A firewall may drop a connection that is idle for longer, without telling either end."""


@dataclass(eq=False)
class _Entry:
    key: Hashable
    connection: Any
    closer: ExitStack
    idle_since: float = 0


class _Pool:
    """Keeps the connections that are not in use, as far as the limit on all open ones leaves room."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._in_use = 0
        self._idle: list[_Entry] = []
        self._lock = threading.Lock()

    def take(self, key: Hashable) -> _Entry | None:
        """Return an idle connection, or else make room for a new one. Call `give_back` in either case."""
        with self._lock:
            self._in_use += 1
            self._close_idle(lambda entry: time.monotonic() - entry.idle_since > _MAX_IDLE_SECONDS)
            for index in reversed(range(len(self._idle))):
                if self._idle[index].key == key:
                    return self._idle.pop(index)
            while self._idle and len(self._idle) + self._in_use > self._limit:
                self._idle.pop(0).closer.close()
            return None

    def give_back(self, key: Hashable, entry: _Entry | None) -> None:
        """Keep a connection. None means that it failed, so the others to its server are not trusted either."""
        with self._lock:
            self._in_use -= 1
            if entry:
                entry.idle_since = time.monotonic()
                self._idle.append(entry)
            self._close_idle(lambda idle: not self._limit or (entry is None and idle.key == key))

    def close(self) -> None:
        """Close the idle connections, and keep none from now on."""
        with self._lock:
            self._limit = 0
            self._close_idle(lambda _: True)

    def _close_idle(self, test: Callable[[_Entry], bool]) -> None:
        for entry in list(filter(test, self._idle)):
            self._idle.remove(entry)
            entry.closer.close()


_pools: list[_Pool] = []
"""Splits are picklable, so they cannot carry a pool. They use the newest of this process."""


@contextmanager
def reuse_connections(limit: int) -> Iterator[None]:
    """Let `borrow` keep connections during a block. It closes idle ones, so that at most `limit` are open."""
    pool = _Pool(limit)
    _pools.append(pool)
    try:
        yield
    finally:
        _pools.remove(pool)
        pool.close()


@contextmanager
def borrow(
    key: Hashable, connect: Callable[[], AbstractContextManager[C]], reset: Callable[[C], object]
) -> Iterator[C]:
    """Give a connection for one block. Outside `reuse_connections` it is a new one, which is closed afterwards.

    Args:
        key: Is equal for connections that can stand in for each other: the same driver, server and login.
        connect: Opens a connection, and closes it on exit.
        reset: Makes a used connection as good as new. One whose block failed is never used again.
    """
    pool = next(iter(_pools[-1:]), None)
    if pool is None:
        with connect() as connection:
            yield connection
        return
    entry, kept = pool.take(key), None
    try:
        if entry is None:
            closer = ExitStack()
            entry = _Entry(key, closer.enter_context(connect()), closer)
        yield entry.connection
        reset(entry.connection)
        kept = entry
    finally:
        if entry and not kept:
            entry.closer.close()
        pool.give_back(key, kept)


@dataclass
class _Shared:
    resource: Any = None
    users: int = 0
    closer: ExitStack = field(default_factory=ExitStack)
    opening: threading.Lock = field(default_factory=threading.Lock)


_shared: dict[Hashable, _Shared] = {}
_shared_lock = threading.Lock()


@contextmanager
def share(key: Hashable, open_resource: Callable[[], AbstractContextManager[C]]) -> Iterator[C]:
    """Give one resource to all the blocks that overlap and have this key. The last of them to end closes it."""
    with _shared_lock:
        shared = _shared.setdefault(key, _Shared())
        shared.users += 1
    try:
        with shared.opening:
            if shared.resource is None:
                shared.resource = shared.closer.enter_context(open_resource())
        yield shared.resource
    finally:
        with _shared_lock:
            shared.users -= 1
            if not shared.users:
                _shared.pop(key).closer.close()
