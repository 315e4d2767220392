"""Workloads on two JSON Lines files of nested documents."""

from collections.abc import Iterator

from benchmarks.data import Pair, document_pair
from benchmarks.flat import datacompy, keyed
from benchmarks.harness import Contender, Setup, peer, workload


def script(pair: Pair, target: float | None = None) -> Contender:
    """Return a plain Python script that counts each document's sorted text."""
    return peer("json and Counter", "with_counter.py", pair.left, pair.right, expect=pair.keyless, target=target)


@workload("nested", memory=True)
def nested(setup: Setup) -> Iterator[list[Contender]]:
    """500,000 documents by key, 3 levels deep; keys are shuffled, and 0.1% are changed in a leaf."""
    pair = document_pair(setup, "nested", 500_000)
    yield [keyed(setup, pair, "id"), script(pair, 4), datacompy(pair, 6)]


@workload("nested-identical")
def nested_identical(setup: Setup) -> Iterator[list[Contender]]:
    """The same documents from one writer, so that the keys have one order and most text is identical."""
    pair = document_pair(setup, "nested-identical", 500_000, shuffled_keys=False)
    yield [keyed(setup, pair, "id"), script(pair, 7)]
