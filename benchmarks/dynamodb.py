"""Scan pages that a local server replays. Only the client's CPU time counts, from its first request on."""

import json
import sys
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from boto3.dynamodb.types import TypeSerializer

from benchmarks.data import copy, documents, order
from benchmarks.harness import Contender, Setup, workload
from tests.support.faults import scripted_dynamodb

ITEMS = 200_000
_PAGE_BYTES = 800_000
_EMPTY_PAGE = b'{"Items":[],"Count":0}'


def _write_pages(lines: Path, folder: Path) -> None:
    folder.mkdir()
    serialize, number = TypeSerializer().serialize, 0
    with lines.open() as file:
        while texts := file.readlines(_PAGE_BYTES * 2 // 3):  # the types make an item half as long again
            items = [serialize(json.loads(text, parse_float=Decimal))["M"] for text in texts]
            page = {"Items": items, "Count": len(items), "LastEvaluatedKey": {"page": {"N": str(number + 1)}}}
            (folder / str(number)).write_text(json.dumps(page, separators=(",", ":")))
            number += 1
    (folder / str(number)).write_bytes(_EMPTY_PAGE)


@workload("dynamodb", memory=True)
def scan(setup: Setup) -> Iterator[list[Contender]]:
    """200,000 nested items from Scan pages, in the client's CPU time."""
    items = setup.size(ITEMS)
    lines = setup.data("dynamodb.jsonl", lambda path: copy(documents(order("false"), items, shuffled=True), path))
    pages = setup.data("dynamodb-pages", lambda folder: _write_pages(lines, folder))

    def replay(request: dict[str, Any]) -> bytes:
        if request.get("Segment"):  # all the items are in the first
            return _EMPTY_PAGE
        return (pages / request.get("ExclusiveStartKey", {}).get("page", {}).get("N", "0")).read_bytes()

    with scripted_dynamodb(replay) as server:
        client = [sys.executable, "-m", "benchmarks.dynamodb_clients", server.source["endpoint_url"]]
        expect = {"items": items, "sum_of_ids": items * (items - 1) // 2}
        yield [
            Contender("megadiff", [*client, "megadiff"], expect),
            Contender("boto3 resource scan", [*client, "boto3"], expect, target=5),
        ]
