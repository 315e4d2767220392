"""Decide what to write for each differing key."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.crypto.keyring import Keyring
from airflow_provider_megadiff.diff.matching.pairs import find_differing_rows
from airflow_provider_megadiff.diff.planning.columns import ColumnPlan
from airflow_provider_megadiff.diff.rules.normalise import Normaliser, redact_tokens
from airflow_provider_megadiff.jobs.repair.ciphertext import find_ciphertext_columns
from airflow_provider_megadiff.jobs.repair.patch import Patcher, UnpatchableError, has_rules
from airflow_provider_megadiff.jobs.repair.rows import Difference, encode, identify, read_again, read_column
from airflow_provider_megadiff.jobs.repair.values import Cell, ValueConverter
from airflow_provider_megadiff.jobs.session import Run
from airflow_provider_megadiff.spec.summary import SIDES
from airflow_provider_megadiff.stores.repair import STORED_ROW, Change, RepairTarget, Row
from airflow_provider_megadiff.values.json.from_arrow import column_texts


@dataclass(frozen=True)
class SkippedRow:
    """A differing row that a repair leaves as it is.

    Attributes:
        key: Its key as a JSON list, without masked values.
        cause: Why it is skipped. It quotes no value.
        column: The column at fault, if there is one.
    """

    key: str
    cause: str
    column: str | None = None


@dataclass(frozen=True)
class ChangedRow:
    """A row that a repair writes, without its values.

    Attributes:
        action: "insert", "update" or "delete".
        key: As in `SkippedRow`.
        columns: The columns that are set.
    """

    action: str
    key: str
    columns: tuple[str, ...]


@dataclass
class RepairPlan:
    """The writes of a repair. Deletes come first and inserts last, so that a unique value is freed before it is taken.

    Attributes:
        changes: The writes.
        keys: The key of each, as in `SkippedRow`.
        skipped: The rows that cannot be written.
        settled: How many differing rows had become equal when they were read again.
    """

    changes: list[Change] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    skipped: list[SkippedRow] = field(default_factory=list)
    settled: int = 0

    def list_changed_rows(self) -> list[ChangedRow]:
        """Describe each write without its values."""
        pairs = zip(self.keys, self.changes, strict=True)
        return [ChangedRow(change.action, key, tuple(change.after or ())) for key, change in pairs]


def plan_repair(
    run: Run, found: Difference, target: RepairTarget, keyring: Keyring | None, *, delete: bool
) -> RepairPlan:
    """Read the differing rows again, and plan their inserts, updates and, if `delete` is set, deletes."""
    if not found.counts.differing:
        return RepairPlan()
    rows = read_again(run, found, target, keyring)
    run.monitor.begin("Planning the repair")
    converter = ValueConverter(found, target, keyring, find_ciphertext_columns(found, rows["right"]))
    planner = _Planner(found, target, converter)
    positions = {side: defaultdict[str, list[int]](list) for side in SIDES}
    for side in SIDES:
        for position, key in enumerate(identify(found.plan, side, rows[side]).to_pylist()):
            positions[side][key].append(position)
    groups = defaultdict[tuple[int, int], list[str]](list)
    for key in sorted(set(found.counts.keys), key=lambda key: (len(key), key)):
        groups[len(positions["left"][key]), len(positions["right"][key])].append(key)

    def take(keys: list[str]) -> list[pa.RecordBatch]:
        return [rows[side].take(pa.array([n for key in keys for n in positions[side][key]], "int64")) for side in SIDES]

    deletes, updates, inserts = (groups.pop(counts, []) for counts in ((0, 1), (1, 1), (1, 0)))
    planner.plan.settled += len(groups.pop((0, 0), []))
    if delete and deletes:
        planner.add_deletes(_show(deletes), take(deletes)[1])
    if updates:
        planner.add_updates(_show(updates), *take(updates))
    if inserts:
        planner.add_inserts(_show(inserts), take(inserts)[0])
    repeated = _show([key for keys in groups.values() for key in keys])
    planner.plan.skipped += [SkippedRow(key, "the key occurs more than once on one side") for key in repeated]
    return planner.plan


def _show(keys: Sequence[str]) -> list[str]:
    return list(redact_tokens(pa.array(keys, pa.string())).to_pylist())


class _Planner:
    def __init__(self, found: Difference, target: RepairTarget, converter: ValueConverter) -> None:
        self.plan = RepairPlan()
        self._found, self._target, self._converter = found, target, converter
        self._key_names = [found.stored_name(key) for key in found.plan.keys]

    def add_deletes(self, keys: list[str], right: pa.RecordBatch) -> None:
        for key, before in zip(keys, _read_stored(right), strict=True):
            self._add(key, before, None)

    def add_inserts(self, keys: list[str], left: pa.RecordBatch) -> None:
        compared = {column.name for column in self._found.plan.columns}
        rows: list[dict[str, Cell]] = [{} for _ in keys]
        for name, column in self._converter.columns.items():
            stored_name = self._found.stored_name(column)
            if stored_name in self._target.computed:
                continue
            is_given = read_column(column, "left", left).is_valid().to_pylist()
            for row, cell, has_value in zip(rows, self._converter.convert(name, left), is_given, strict=True):
                if has_value or name in compared:  # any other column gets its default
                    row[stored_name] = cell
        for key, row in zip(keys, rows, strict=True):
            self._add(key, None, row)

    def add_updates(self, keys: list[str], left: pa.RecordBatch, right: pa.RecordBatch) -> None:
        rows: list[dict[str, Cell]] = [{} for _ in keys]
        for column in self._found.plan.values:
            for position, cell in self._update_column(column, left, right).items():
                rows[position][self._found.stored_name(column)] = cell
        for key, before, row in zip(keys, _read_stored(right), rows, strict=True):
            writable = {name: cell for name, cell in row.items() if name not in self._target.computed}
            if not row:
                self.plan.settled += 1
            else:
                self._add(key, before, writable or row)

    def _update_column(self, column: ColumnPlan, left: pa.RecordBatch, right: pa.RecordBatch) -> dict[int, Cell]:
        """Convert the left values of the pairs that differ in a column, by position."""
        plan, name = self._found.plan, self._found.stored_name(column)
        compared = encode(plan, [column], "left", left), encode(plan, [column], "right", right)
        rows = np.flatnonzero(find_differing_rows([column], *compared, plan.zone)).tolist()
        if name in self._target.computed or name in self._target.fixed:
            return dict.fromkeys(rows, Cell(cause="the table generates this column, so it cannot be updated."))
        if not rows:
            return {}
        cells = self._converter.convert(column.name, left.take(rows))
        if column.native is None and has_rules(column.scope):
            cells = self._keep_forgiven_parts(column, cells, right.take(rows))
        return dict(zip(rows, cells, strict=True))

    def _keep_forgiven_parts(self, column: ColumnPlan, cells: list[Cell], right: pa.RecordBatch) -> list[Cell]:
        """Put the target's ignored and tolerated values into the lists and maps that will replace its own."""
        plan, own = self._found.plan, column.sides["right"]
        old = column_texts(own.source, read_column(column, "right", right))
        new = pa.array([cell.text for cell in cells], pa.string())
        kept, patched = list(cells), {}
        for row, text in enumerate(Patcher(Normaliser(plan.zone, plan.secret)).patch_column(old, new, own.scope)):
            if isinstance(text, UnpatchableError):
                kept[row] = Cell(cause=str(text))
            elif text != cells[row].text:
                patched[row] = text
        for row, cell in zip(patched, self._converter.convert_texts(column.name, list(patched.values())), strict=True):
            kept[row] = cell
        return kept

    def _add(self, key: str, before: Row | None, cells: dict[str, Cell] | None) -> None:
        if self._target.why_only_updates and (before is None or cells is None):
            self.plan.skipped.append(SkippedRow(key, self._target.why_only_updates))
            return
        for name, cell in (cells or {}).items():
            if cell.cause:
                self.plan.skipped.append(SkippedRow(key, cell.cause, name))
                return
        after = None if cells is None else {name: cell.stored for name, cell in cells.items()}
        row = before or after or {}
        self.plan.changes.append(Change({name: row.get(name) for name in self._key_names}, before, after))
        self.plan.keys.append(key)


def _read_stored(right: pa.RecordBatch) -> list[Row]:
    return list(map(json.loads, right[STORED_ROW].to_pylist()))
