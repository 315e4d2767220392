"""Retry after a transient error, a limited number of times, with no row lost or doubled."""

import hashlib
import logging
import random
from collections.abc import Callable, Generator
from contextlib import closing
from typing import TypeVar

import pyarrow as pa

from airflow_provider_megadiff.errors import TransientError
from airflow_provider_megadiff.monitor import current_monitor
from airflow_provider_megadiff.runtime.batches import Batches

T = TypeVar("T")

FIRST_WAIT = 0.1
"""Seconds. Each further wait is about twice as long."""

_log = logging.getLogger(__name__)


class RetryableError(TransientError):
    """An error that may be gone within seconds, so that the same request is worth sending again."""

    attempts = 6


class ThrottledError(RetryableError):
    """The request was throttled."""

    attempts = 11


def _back_off(error: RetryableError, failures: int) -> None:
    """Wait before the next attempt, or raise if there may be none. Cancelling the job ends the wait."""
    monitor = current_monitor()
    monitor.check()
    if failures >= error.attempts:
        raise TransientError(f"{error} That was attempt {failures}. Run the job again later.") from None
    _log.info("%s Trying again.", error)
    monitor.check(wait=FIRST_WAIT * 2 ** (failures - 1) * random.uniform(0.5, 1))


def call_with_retries(attempt: Callable[[], T]) -> T:
    """Call a function until it raises no `RetryableError`, and return its result."""
    failures = 0
    while True:
        try:
            return attempt()
        except RetryableError as error:
            failures += 1
            _back_off(error, failures)


def read_with_retries(attempt: Callable[[], Generator[pa.RecordBatch]], label: str) -> Batches:
    """Yield the batches of a read, and retry it from its beginning after a `RetryableError`.

    SQL promises no order, so a new attempt carries on only if it begins with the very batches already yielded.
    The outcome is then what that attempt alone would have given.
    """
    digests: list[bytes] = []
    last: pa.RecordBatch | None = None  # it is hashed only if more follows, so a short read hashes nothing
    failures = 0
    while True:
        try:
            with closing(attempt()) as batches:
                yielded = digests if last is None else [*digests, _digest(last)]
                if any(_digest(next(batches, None)) != digest for digest in yielded):
                    raise TransientError(
                        f"{label}: the read was cut off, and a new one gave other rows or another order. "
                        "Run the job again."
                    )
                for batch in batches:
                    if last is not None:
                        digests.append(_digest(last))
                    last = batch
                    yield batch
            return
        except RetryableError as error:
            failures += 1
            _back_off(error, failures)


def _digest(batch: pa.RecordBatch | None) -> bytes:
    return b"" if batch is None else hashlib.sha256(batch.serialize()).digest()
