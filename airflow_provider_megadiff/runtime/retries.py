"""Trying again after a passing fault, a bounded number of times, with no row lost or doubled."""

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
    """A fault that may be gone within seconds, so that the same request is worth sending again."""

    attempts = 6


class ThrottledError(RetryableError):
    """The service asks for patience."""

    attempts = 11


def _back_off(fault: RetryableError, failures: int) -> None:
    monitor = current_monitor()
    monitor.check()
    if failures >= fault.attempts:
        raise TransientError(f"{fault} That was attempt {failures}. Run the job again later.") from None
    _log.info("%s Trying again.", fault)
    monitor.check(wait=FIRST_WAIT * 2 ** (failures - 1) * random.uniform(0.5, 1))


def retried(attempt: Callable[[], T]) -> T:
    failures = 0
    while True:
        try:
            return attempt()
        except RetryableError as fault:
            failures += 1
            _back_off(fault, failures)


def resumed(attempt: Callable[[], Generator[pa.RecordBatch]], label: str) -> Batches:
    """The batches of a read that can only be started again from its beginning.

    SQL promises no order, so a new attempt carries on only if it begins with the very batches that were handed on.
    The outcome is then what that attempt alone would have given.
    """
    digests: list[bytes] = []
    failures = 0
    while True:
        try:
            with closing(attempt()) as batches:
                if any(_digest(next(batches, None)) != digest for digest in digests):
                    raise TransientError(
                        f"{label}: the read was cut off, and a new one gave other rows or another order. "
                        "Run the job again."
                    )
                for batch in batches:
                    digests.append(_digest(batch))
                    yield batch
            return
        except RetryableError as fault:
            failures += 1
            _back_off(fault, failures)


def _digest(batch: pa.RecordBatch | None) -> bytes:
    return b"" if batch is None else hashlib.sha256(batch.serialize()).digest()
