"""Workloads that load CSV as typed Avro, and compare that Avro with its CSV."""

import json
import subprocess
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import fastavro

from benchmarks.data import copy, flat_rows
from benchmarks.harness import MEGADIFF, Contender, Setup, peer, workload

_ROWS = 1_000_000
_TYPES = {
    "id": "long",
    "customer_id": "int",
    "quantity": "int",
    "amount": "decimal(12,2)",
    "score": "double",
    "updated_at": "timestamp",
    "day": "date",
    "active": "boolean",
}


def _csv(setup: Setup) -> Path:
    return setup.data("flat.csv", lambda path: copy(flat_rows(setup.size(_ROWS)), path))


def _job(setup: Setup, name: str, *steps: object) -> Path:
    csv = _csv(setup)
    job = {
        "source": {"type": "csv", "path": csv.name},
        "steps": [{"type": "cast", "columns": _TYPES}, *steps],
        "sink": {"type": "avro", "path": str(setup.out)},
    }
    file = csv.with_name(f"{name}.json")
    file.write_text(json.dumps(job))
    return file


def _contenders(setup: Setup, job: Path, target: float, is_correct: Callable[[Any], bool]) -> list[Contender]:
    rows = setup.size(_ROWS)

    def verify() -> bool:
        """Read the output back with fastavro, and check its count and sum."""
        count, amount = 0, Decimal(0)
        for record in _records(sorted(setup.out.glob("*.avro"))):
            if is_correct(record):
                count += 1
            amount += record["amount"]
        return [(count, amount)] == duckdb.sql(f"SELECT count(*), sum(amount) FROM ({flat_rows(rows)})").fetchall()

    expect = {"rows_written": rows}
    script = peer("csv and fastavro", "with_fastavro.py", "write", _csv(setup), setup.out, expect=expect, target=target)
    return [setup.megadiff("ingest", job, expect=expect, verify=verify), script]


def _records(parts: Sequence[Path]) -> Iterator[Any]:
    for part in parts:
        with part.open("rb") as file:
            yield from fastavro.reader(file)


@workload("ingest", memory=True)
def ingest(setup: Setup) -> Iterator[list[Contender]]:
    """1M rows of CSV to typed Avro."""
    yield _contenders(setup, _job(setup, "ingest"), 5, lambda record: record["updated_at"].year == 2024)


@workload("ingest-encrypted", memory=True)
def ingest_encrypted(setup: Setup) -> Iterator[list[Contender]]:
    """The same with one derived and one encrypted field, which the peer does without."""
    keyring = setup.data("keys.json", lambda path: _megadiff("keygen", path))
    derive = {"type": "derive", "fields": [{"name": "shard", "type": "regexp", "source": "token", "format": "^(..)"}]}
    encrypt = {"type": "encrypt", "fields": ["token"], "clear": ["shard"], "keyring": {"path": keyring.name}}
    job = _job(setup, "ingest-encrypted", derive, encrypt)
    yield _contenders(setup, job, 3.5, lambda record: record["token"].startswith("md1:") and len(record["shard"]) == 2)


@workload("round-trip", memory=True)
def round_trip(setup: Setup) -> Iterator[list[Contender]]:
    """That Avro output against its CSV, by key. The peer only reads the Avro."""
    avro = setup.data("flat-avro", lambda path: _megadiff("ingest", _job(setup, "ingest"), "--out", path))
    rows = setup.size(_ROWS)
    yield [
        setup.megadiff("compare", avro, _csv(setup), "--key", "id", expect={"verdict": "match", "equal": rows}),
        peer("fastavro, reading", "with_fastavro.py", "read", avro, expect={"rows": rows}, target=1),
    ]


def _megadiff(*arguments: str | Path) -> None:
    subprocess.run([MEGADIFF, *arguments], check=True, stdout=subprocess.DEVNULL)
