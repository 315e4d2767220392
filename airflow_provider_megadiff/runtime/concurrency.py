"""Make many small requests to a store at once, since each spends most of its time waiting."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

S = TypeVar("S")
T = TypeVar("T")


def map_at_once(request: Callable[[S], T], items: Iterable[S], limit: int = 16) -> list[T]:
    """Make a request for each item, at most `limit` at a time, and return the results in order.

    Each request works for the caller's job, so it can be cancelled, and its log is redacted.
    """
    listed, context = list(items), copy_context()
    if len(listed) < 2:  # a thread would cost more than it saves
        return list(map(request, listed))
    with ThreadPoolExecutor(limit, "megadiff-request") as pool:
        return list(pool.map(lambda item: context.copy().run(request, item), listed))


def cut_into_groups(items: Sequence[S], size: int) -> list[Sequence[S]]:
    """Cut a sequence, or a record batch, into consecutive groups of `size`. The last may be smaller."""
    return [items[start : start + size] for start in range(0, len(items), size)]
