"""`write CSV FOLDER` converts with the csv module and fastavro. `read FOLDER` only reads every record."""

import csv
import json
import sys
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import fastavro

COLUMNS: dict[str, tuple[object, Callable[[str], object]]] = {
    "id": ("long", int),
    "customer_id": ("int", int),
    "quantity": ("int", int),
    "amount": ({"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}, Decimal),
    "score": ("double", float),
    "status": ("string", str),
    "token": ("string", str),
    "updated_at": (
        {"type": "long", "logicalType": "timestamp-micros"},
        lambda cell: datetime.fromisoformat(cell).replace(tzinfo=UTC),
    ),
    "day": ({"type": "int", "logicalType": "date"}, date.fromisoformat),
    "active": ("boolean", "true".__eq__),
}


def write(source: Path, folder: Path) -> dict[str, int]:
    """Convert the CSV file to Avro, one row at a time."""
    fields = [{"name": name, "type": ["null", kind]} for name, (kind, _) in COLUMNS.items()]
    parsers = [(name, parse) for name, (_, parse) in COLUMNS.items()]
    folder.mkdir()
    with source.open(newline="") as text, (folder / "part.avro").open("wb") as out:
        rows = csv.reader(text)
        next(rows)
        records: Iterator[dict[str, object]] = (
            {name: parse(cell) if cell else None for (name, parse), cell in zip(parsers, row, strict=True)}
            for row in rows
        )
        fastavro.writer(out, {"type": "record", "name": "row", "fields": fields}, records)
        return {"rows_written": rows.line_num - 1}


def read(folder: Path) -> dict[str, int]:
    """Read and count every record in the folder."""
    rows = 0
    for part in folder.glob("*.avro"):
        with part.open("rb") as file:
            rows += sum(1 for _ in fastavro.reader(file))
    return {"rows": rows}


paths = map(Path, sys.argv[2:])
print(json.dumps(write(*paths) if sys.argv[1] == "write" else read(*paths)))
