"""Ingest jobs on small inputs, with their output as plain Python values."""

import json
from decimal import Decimal
from itertools import count

import pyarrow as pa

from airflow_provider_megadiff.crypto.keyring import keygen
from airflow_provider_megadiff.jobs.ingest.run import ingest
from tests.support import datasets


def rows_of(source):
    """Each row as JSON would read its canonical text, with exact numbers."""
    schema, table = datasets.read(source)
    columns = datasets.texts(schema, table) if len(table) else {}
    return [
        {name: json.loads(texts[row] or "null", parse_float=Decimal) for name, texts in columns.items()}
        for row in range(len(table))
    ]


class Jobs:
    """Runs jobs in one folder. An input is CSV text, a list of JSON rows, or any source."""

    def __init__(self, folder):
        self.folder = folder
        self._numbers = count()
        self.quarantine = {"type": "jsonl", "path": str(folder / "rejected")}

    def file(self, name, text):
        (self.folder / name).write_text(text, "utf-8")
        return str(self.folder / name)

    @property
    def keyring(self):
        if not (self.folder / "keys.json").exists():
            keygen(self.folder / "keys.json")
        return {"path": str(self.folder / "keys.json")}

    def source(self, data):
        if isinstance(data, str) and "\n" in data:
            return {"type": "csv", "path": self.file("in.csv", data)}
        if isinstance(data, list):
            return {
                "type": "json",
                "path": self.file("in.jsonl", "".join(f"{json.dumps(row)}\n" for row in data) or "[]"),
            }
        return data

    def sink(self, kind="parquet"):
        return {"type": kind, "path": str(self.folder / f"out{next(self._numbers)}")}

    def run(self, data, *steps, **settings):
        return ingest(source=self.source(data), steps=steps, **{"sink": self.sink()} | settings)

    def rows(self, data, *steps, **settings):
        return rows_of(self.run(data, *steps, **settings).dataset)

    def schema(self, data, *steps, **settings):
        return datasets.read(self.run(data, *steps, **settings).dataset)[0]


def in_batches(table, size):
    """A source whose every batch, and split, has so many rows."""
    return pa.Table.from_batches(table.to_batches(size), table.schema)


def step(kind):
    return lambda **settings: {"type": kind, **settings}


batch, cleanse, python, tag, validate = map(step, ("batch", "cleanse", "python", "tag", "validate"))


def cast(columns=None, **settings):
    return {"type": "cast", "columns": columns or {}, **settings}


def derive(*fields):
    return {"type": "derive", "fields": fields}
