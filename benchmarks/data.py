"""Generates rows and documents from their id and a seed, with known differences between two sides."""

import json
import random
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import duckdb

from benchmarks.harness import FOLDER, Answer, Setup

SEED = 1
FLAT_ROWS = 5_000_000
CHANGED = "id % 1000 = 7"
_MISSING = "id % 5000 = 11"


def random_below(bound: int, salt: int) -> str:
    """Return SQL for a pseudo-random integer below `bound`, which depends only on the id and the salt."""
    return f"(hash(hash(id + {(SEED * 1000 + salt) << 40})) % {bound})::BIGINT"


def one_of(salt: int, *words: str) -> str:
    """Return SQL that picks one of the words pseudo-randomly."""
    return f"{list(words)}[1 + {random_below(len(words), salt)}]"


def ids(rows: int, *, shuffled: bool = False, missing: bool = False) -> str:
    """Return SQL for the ids of one side, optionally shuffled or with a few left out."""
    kept = f"NOT ({_MISSING})" if missing else "true"
    order = f"ORDER BY {random_below(2**62, 0)}" if shuffled else ""
    return f"(SELECT id FROM range({rows}) AS ids(id) WHERE {kept} {order})"


def copy(query: str, path: Path, options: str = "") -> None:
    """Write a query's rows in the format that the extension names. For JSON Lines, its one column is the text."""
    form = {".csv": "csv", ".jsonl": "csv, HEADER false, QUOTE '', DELIMITER '\t'"}.get(path.suffix, "parquet")
    with duckdb.connect(config={"temp_directory": str(FOLDER / "spill")}) as sql:
        sql.execute("SET enable_progress_bar = false")
        sql.execute(f"COPY ({query}) TO $path (FORMAT {form}{options})", {"path": str(path)})


@dataclass(frozen=True)
class Pair:
    """Two sides, and how they differ."""

    left: Path
    right: Path
    rows: int
    changed: int
    missing: int

    @classmethod
    def planted(cls, left: Path, right: Path, rows: int, *, all_changed: bool = False, missing: bool = True) -> "Pair":
        """Describe two generated sides, and count the differences that they were given."""
        lost = len(range(11, rows, 5000)) if missing else 0
        return cls(left, right, rows, rows - lost if all_changed else len(range(7, rows, 1000)), lost)

    @property
    def keyed(self) -> Answer:
        """The expected counts when rows are paired by key."""
        return {"changed": self.changed, "left_only": self.missing, "right_only": 0}

    @property
    def keyless(self) -> Answer:
        """The expected counts without a key."""
        return {"left_only": self.changed + self.missing, "right_only": self.changed}

    @property
    def equal(self) -> Answer:
        """The expected count of equal rows."""
        return {"equal": self.rows - self.changed - self.missing}


def flat_rows(rows: int, changed: str | None = None) -> str:
    """Return SQL for the left side or, given which rows to change, the right side: shuffled, and a few rows short."""
    right = changed is not None
    return f"""
        SELECT id,
            {random_below(1_000_000, 1)}::INTEGER AS customer_id,
            nullif({random_below(20, 2)}, 0)::INTEGER AS quantity,
            (({random_below(10_000_000, 3)} + ({changed or "false"})::INTEGER) * 0.01)::DECIMAL(12, 2) AS amount,
            {random_below(10**9, 4)} / 1e6 AS score,
            nullif({one_of(5, "new", "paid", "packed", "shipped", "returned", "")}, '') AS status,
            md5({random_below(2**62, 6)}::VARCHAR) AS token,
            TIMESTAMP '2024-01-01' + to_seconds({random_below(365 * 86_400, 7)}) AS updated_at,
            DATE '2020-01-01' + {random_below(2000, 8)}::INTEGER AS day,
            {random_below(2, 9)} = 0 AS active
        FROM {ids(rows, shuffled=right, missing=right)}
    """


def flat_pair(setup: Setup, *, all_changed: bool = False) -> Pair:
    """Write the two Parquet files of the flat workloads."""
    rows = setup.size(FLAT_ROWS)
    name, changed = ("flat-all-changed.parquet", "true") if all_changed else ("flat-right.parquet", CHANGED)
    left = setup.data("flat-left.parquet", lambda path: copy(flat_rows(rows), path))
    right = setup.data(name, lambda path: copy(flat_rows(rows, changed), path))
    return Pair.planted(left, right, rows, all_changed=all_changed)


def quoted(expression: str) -> str:
    """Return SQL that puts the value in double quotes."""
    return f"""'"' || {expression} || '"'"""


def order(changed: str) -> dict[str, object]:
    """Return the shape of a document of about 230 bytes, three levels deep. Each leaf is SQL for its JSON text."""
    return {
        "id": "id",
        "status": quoted(one_of(1, "new", "paid", "shipped")),
        "customer": {
            "name": quoted(f"'customer ' || {random_below(10**6, 2)}"),
            "address": {
                "city": quoted(one_of(3, "Oslo", "Lima", "Kyoto")),
                "zip": quoted(f"10000 + {random_below(89999, 4)}"),
            },
        },
        "items": [
            {
                "sku": quoted(f"'SKU-A' || {random_below(999, 5)}"),
                "price": f"({random_below(9999, 6)} + ({changed})::INTEGER) / 100",
            },
            {"sku": quoted(f"'SKU-B' || {random_below(999, 7)}"), "price": f"{random_below(9999, 8)} / 100"},
        ],
        "paid": f"{random_below(2, 9)} = 0",
        "extra": one_of(10, "null", "17", '"gift"', '{"code": 5}', "[1, 2]"),
    }


def documents(shape: dict[str, object], rows: int, *, shuffled: bool = False, shuffled_keys: bool = False) -> str:
    """Return SQL for the `text` of documents of a shape, optionally with them or their keys in shuffled order."""
    shuffler = random.Random(SEED)

    def to_template(value: object) -> object:
        if isinstance(value, dict):
            keys = shuffler.sample(list(value), len(value)) if shuffled_keys else list(value)
            return {key: to_template(value[key]) for key in keys}
        if isinstance(value, list):
            return list(map(to_template, value))
        return f"@{leaves.setdefault(value, len(leaves))}"

    leaves: dict[object, int] = {}
    texts = [re.sub(r'"@(\d+)"', r"', v\1, '", json.dumps(to_template(shape))) for _ in range(16)]
    choices = " ".join(f"WHEN {number} THEN concat('{text}')" for number, text in enumerate(texts))
    values = ", ".join(f"{leaf} AS v{number}" for leaf, number in leaves.items())
    inner = f"SELECT id, {values} FROM {ids(rows, shuffled=shuffled)}"
    return f"SELECT CASE {random_below(16, 99)} {choices} END AS text FROM ({inner})"


def document_pair(
    setup: Setup, name: str, full: int, shape: Callable[[str], dict[str, object]] = order, *, shuffled_keys: bool = True
) -> Pair:
    """Write two JSON Lines files. `shape` is called with the SQL condition that picks the documents to change."""
    rows = setup.size(full)
    changed = documents(shape(CHANGED), rows, shuffled=True, shuffled_keys=shuffled_keys)
    left = setup.data(f"{name}-left.jsonl", lambda path: copy(documents(shape("false"), rows), path))
    right = setup.data(f"{name}-right.jsonl", lambda path: copy(changed, path))
    return Pair.planted(left, right, rows, missing=False)
