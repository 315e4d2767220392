"""Find what a saved comparison holds for one key."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile
from pydantic import ValidationError

from airflow_provider_megadiff.diff.evidence import ValueChange
from airflow_provider_megadiff.diff.rules.normalise import MASKED
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.fs.paths import FilePath, locate
from airflow_provider_megadiff.jobs.compare.tables import to_texts
from airflow_provider_megadiff.report.explanation import Explanation, SavedRow
from airflow_provider_megadiff.spec.access import Resolver, no_connections
from airflow_provider_megadiff.spec.result_files import SUMMARY_FILE
from airflow_provider_megadiff.spec.summary import SIDES, Side, Summary
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags
from airflow_provider_megadiff.values.json import canonical, documents
from airflow_provider_megadiff.values.paths import parse_path

_SPELLINGS = (
    (r"^([-+]?)0+([0-9])", r"\1\2"),
    (r"^([-+]?[0-9]+\.[0-9]*?)0+$", r"\1"),
    (r"^([-+]?[0-9]+)\.$", r"\1"),
    (r"^([0-9-]{10})t([0-9:.]+)", r"\1 \2"),
    (r"^([0-9-]{10} [0-9:.]+)(z|\+00:?0*)$", r"\1"),
)
"""Replacements that remove leading and trailing zeros from numbers, and the T and Z from times."""


def explain_key(folder: str, values: Sequence[str], resolve: Resolver = no_connections) -> Explanation:
    """Find the differing rows with a key. If there are none, find those whose key is only written another way.

    Args:
        folder: The `out` of a comparison.
        values: The key's value as a user types it, or one for each part of a composite key.
        resolve: Looks up connections.

    Raises:
        JobError: The folder holds no whole comparison by key, or the values do not fit its key.
    """
    saved = locate(folder, None, resolve)
    summary = _read_summary(saved)
    if not summary.keys:
        cure = "without 'count_only'" if summary.count_only else "with --key"
        raise JobError(f"The comparison in {saved} paired no rows by a key. Compare again {cure}.")
    if len(values) != len(summary.keys):
        raise JobError(f"The key of {saved} is {', '.join(summary.keys)}. Give --key once for each, in that order.")
    search = _Search(saved, summary, values)
    rows = [*search.find_changed(), *(row for side in SIDES for row in search.find_only(side))]
    exact = [row for row in rows if search.is_exact(row.key)]
    return Explanation(summary.keys, list(values), exact or rows, is_exact=bool(exact))


def _read_summary(folder: FilePath) -> Summary:
    file = folder / SUMMARY_FILE
    if not folder.is_folder() or not file.exists():
        raise JobError(f"{folder} has no summary.json. Name the --out folder of a comparison that finished.")
    try:
        return Summary.model_validate_json(file.read_bytes())
    except ValidationError:
        raise JobError(f"{file} is not the summary of one comparison. Name the folder that holds one.") from None


@dataclass(frozen=True)
class _Search:
    """Reads the saved tables for one key. Rows of one side are saved as their source has them, before any rule."""

    folder: FilePath
    summary: Summary
    values: Sequence[str]

    def find_changed(self) -> Iterator[SavedRow]:
        """Yield each changed row. Where a key repeats, the first of its rows carries the changes of them all."""
        pairs: list[tuple[str, dict[str, str], dict[str, str]]] = []
        for batch in self._read("pairs", self.summary.changed):
            found = batch.filter(self._match(self._split(batch["key"])))
            sides = (_render_rows(pa.RecordBatch.from_struct_array(found[side])) for side in SIDES)
            pairs += zip(found["key"].to_pylist(), *sides, strict=True)
        changes: dict[str, list[ValueChange]] = {key: [] for key, _, _ in pairs}
        for batch in self._read("changes") if pairs else ():
            found = batch.filter(pc.is_in(batch["key"], pa.array(changes))).select(list(ValueChange._fields))
            for change in found.to_pylist():
                changes[change["key"]].append(ValueChange(**change))
        for key, left, right in pairs:
            yield SavedRow(key, {"left": left, "right": right}, changes.pop(key, []))

    def find_only(self, side: Side) -> Iterator[SavedRow]:
        """Yield each row that only this side has."""
        for batch in self._read(f"{side}_only", getattr(self.summary, f"{side}_only")):
            parts = list(map(partial(_pick_key, batch), self.summary.keys))
            found = self._match(parts)
            keys = pc.binary_join_element_wise(*(part.filter(found) for part in parts), ",").to_pylist()
            for key, row in zip(keys, _render_rows(batch.filter(found)), strict=True):
                yield SavedRow(f"[{key}]", {side: row}, [])

    def is_exact(self, key: str) -> bool:
        """Check whether a key, which is a JSON list, is exactly what was typed."""
        parts = zip(self._split(pa.array([key])), self.values, strict=True)
        return all(value in (part[0].as_py(), _to_content(part)[0].as_py()) for part, value in parts)

    def _split(self, keys: pa.Array) -> list[pa.Array]:
        members = documents.split(keys, documents.JsonType.LIST)
        return [members.child(index) for index in range(len(self.values))]

    def _match(self, parts: list[pa.Array]) -> Flags:
        found = np.ones(len(parts[0]), np.bool_)
        for name, part, value in zip(self.summary.keys, parts, self.values, strict=True):
            if pc.any(pc.equal(part, MASKED)).as_py():
                raise JobError(f"The key {name!r} is masked, so {self.folder} does not hold its values.")
            wanted = _simplify(pa.array([value, value.removeprefix('"').removesuffix('"')]))
            found &= arrays.to_flags(pc.is_in(_simplify(_to_content(part)), wanted))
        return found

    def _read(self, table: str, expected_rows: int | None = None) -> Iterator[pa.RecordBatch]:
        rows = 0
        for part in sorted((self.folder / table).list(), key=str):
            if part.name.startswith("part-") and part.name.endswith(".parquet"):
                with part.open("rb") as file:
                    for batch in ParquetFile(file).iter_batches():
                        rows += len(batch)
                        yield batch
        if expected_rows not in (None, rows):
            raise JobError(
                f"{self.folder / table} has {rows:,} rows, but the summary counts {expected_rows:,}. Compare again."
            )


def _pick_key(rows: pa.RecordBatch, key: str) -> pa.Array:
    """Return one part of each row's key as canonical text."""
    column, *inner = parse_path(key)
    if column not in rows.schema.names:  # a key inside a column that was not compared is saved under its path
        return _read_column(rows, key)
    texts = _read_column(rows, str(column))
    if inner:  # a rule may have read the column as JSON
        texts = pc.coalesce(canonical.read_json(canonical.content(texts)), texts)
    return documents.pick(texts, tuple(inner)).fill_null("null")


def _read_column(rows: pa.RecordBatch, name: str) -> pa.Array:
    return to_texts(rows[name], rows.schema.field(name))


def _to_content(texts: pa.Array) -> pa.Array:
    return pc.coalesce(canonical.content(texts), texts)


def _simplify(texts: pa.Array) -> pa.Array:
    """Remove the differences of notation that a rule on a key may have accepted."""
    texts = pc.utf8_lower(pc.utf8_trim_whitespace(texts))
    for pattern, replacement in _SPELLINGS:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def _render_rows(rows: pa.RecordBatch) -> list[dict[str, str]]:
    return list(pa.table({name: _read_column(rows, name) for name in rows.schema.names}).to_pylist())
