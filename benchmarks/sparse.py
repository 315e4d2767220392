"""Workloads on documents that each have one of thousands of fields, as the items of a DynamoDB table may."""

import json
import random
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.data import Pair
from benchmarks.flat import keyed, keyless
from benchmarks.harness import Contender, Setup, workload

_ROWS = 40_000
_NAMES = 5000


def _write_pair(setup: Setup, name: str, *, all_changed: bool = False) -> Pair:
    rows, names = setup.size(_ROWS), setup.size(_NAMES)

    def write(is_right: bool, path: Path) -> None:
        numbers = [row for row in range(rows) if not (is_right and row % 5000 == 11)]
        if is_right:
            random.Random(0).shuffle(numbers)
        with path.open("w") as file:
            for row in numbers:
                is_changed = is_right and (all_changed or row % 1000 == 7)
                file.write(f'{{"id":{row},"f{row % names}":{row % 7 + is_changed}}}\n')

    left = setup.data("sparse-left.jsonl", partial(write, False))
    return Pair.planted(left, setup.data(f"{name}-right.jsonl", partial(write, True)), rows, all_changed=all_changed)


def _ingest(setup: Setup, pair: Pair) -> Contender:
    job = pair.left.with_name("sparse-ingest.json")
    job.write_text(json.dumps({"source": pair.left.name, "sink": {"type": "parquet", "path": str(setup.out)}}))
    return setup.megadiff("ingest", job, expect={"rows_written": pair.rows})


@workload("sparse", bounded=True)
def sparse(setup: Setup) -> Iterator[list[Contender]]:
    """40,000 documents of two fields, over 5,000 field names."""
    pair, changed = _write_pair(setup, "sparse"), _write_pair(setup, "sparse-all-changed", all_changed=True)
    yield [
        keyed(setup, pair, "id"),
        replace(keyless(setup, pair), name="megadiff without a key"),
        replace(keyed(setup, changed, "id"), name="megadiff, all changed"),
        replace(_ingest(setup, pair), name="megadiff ingest"),
    ]
