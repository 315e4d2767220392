"""One version of a table that is to be written: what it allows, and which of its files a load replaces."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.monitor import current_monitor
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.spec.source import Window
from airflow_provider_megadiff.spec.summary import Origin
from airflow_provider_megadiff.stores.base import FULL_SCAN, ScanRequest
from airflow_provider_megadiff.stores.lakes.delta import list_live_files
from airflow_provider_megadiff.stores.lakes.delta_log import open_table, translate_errors
from airflow_provider_megadiff.stores.lakes.delta_sink.layout import Layout, walk_fields
from airflow_provider_megadiff.stores.lakes.scan import DataFile, plan_scan
from airflow_provider_megadiff.stores.windows import find_rows_within
from airflow_provider_megadiff.values.arrays import Flags

_MAX_WRITER_VERSION = 7
_HARMLESS_FEATURES = frozenset(
    {
        "changeDataFeed",
        "deletionVectors",
        "domainMetadata",
        "timestampNtz",
        "typeWidening",
        "v2Checkpoint",
        "vacuumProtocolCheck",
        "variantType",
        # A table may have these without using them. Their use is refused by itself.
        "appendOnly",
        "checkConstraints",
        "columnMapping",
        "generatedColumns",
        "identityColumns",
        "invariants",
    }
)
_CONSTRAINT = "delta.constraints."
_COLUMN_RULES = {
    "delta.invariants": "an invariant",
    "delta.generationExpression": "a generated value",
    "delta.identity.start": "an identity",
    "__CHAR_VARCHAR_TYPE_STRING": "a limit on the length",
}
"""The keys of a field's metadata that give a writer a duty."""

_MARGIN_DAYS = 2
"""How far a file's statistics must lie from a window for it to go unread. They are rounded, and ignore its zone."""


@dataclass(frozen=True)
class LiveFile:
    """A file of the table, with its entry in the log."""

    data: DataFile
    entry: Mapping[str, Any]

    @property
    def identity(self) -> str:
        """What tells it from other files, and from itself with other rows deleted."""
        return json.dumps([self.entry["path"], self.entry.get("deletion_vector")])

    @property
    def has_rows(self) -> bool:
        """Whether it may have a row that is not deleted."""
        deleted: int = (self.entry.get("deletion_vector") or {}).get("cardinality", 0)
        return self.data.rows != deleted


@dataclass(frozen=True)
class Replaced:
    """The files that a load removes, and those of them that also have rows which must stay."""

    files: list[LiveFile]
    mixed: list[LiveFile]


class Snapshot:
    """The latest version of a table. Opening it refuses a table that sets rules which a load could break."""

    def __init__(self, root: FilePath, label: str) -> None:
        self.table = open_table(root)
        with translate_errors(label):
            self.version = self.table.version()
            self.metadata, self.protocol = self.table.metadata(), self.table.protocol()
            fields = json.loads(self.table.schema().to_json())["fields"]
        self.layout = Layout(label, fields, tuple(self.metadata.partition_columns))
        if rule := next(self._list_unsupported(), None):
            raise self.unsupported_error(rule)
        self._fields, entries, files = list_live_files(root, self.table, label)
        self.files = list(map(LiveFile, files, entries.to_pylist()))

    @cached_property
    def has_rows(self) -> bool:
        """Whether the table has any row."""
        return any(file.has_rows for file in self.files)

    def is_enabled(self, setting: str) -> bool:
        """Tell whether a property of the table is true."""
        return self.metadata.configuration.get(setting, "").lower() == "true"

    def unsupported_error(self, rule: str) -> JobError:
        """Build the error for something that the table has, and that a load cannot honour."""
        return JobError(
            f"{self.layout.label} has {rule}, which megadiff cannot honour, so it was left as it is. "
            "Load another table, and copy the rows from there with Spark."
        )

    def find_replaced(self, window: Window | None) -> Replaced:
        """Find the files that have rows in a window. Without one, a load replaces them all."""
        if window is None:
            return Replaced(self.files, [])
        replaced = Replaced([], [])
        name = self.layout.schema.locate(window.field)[0].name
        for file in self.files:
            found = {flag for flags in self._flag_rows(file, name, window) for flag in (flags.any(), flags.all())}
            if True in found:
                replaced.files.append(file)
                replaced.mixed.extend([file] if False in found else [])
        return replaced

    def read_outside(self, file: LiveFile, window: Window) -> Batches:
        """Read the rows of a file that are not in a window."""
        for batch in self._read(file, FULL_SCAN):
            yield batch.filter(~find_rows_within(window, self.layout.schema, batch)[0])

    def _flag_rows(self, file: LiveFile, name: str, window: Window) -> Iterator[Flags]:
        """Flag the rows of a file that are in a window. Read it only if its entry in the log does not tell."""
        constants = {field.name: value for field, value in file.data.partition.items()}
        least, greatest = ((file.entry.get(bound) or {}).get(name) for bound in ("min", "max"))
        if name in constants:
            batches = iter([pa.record_batch({name: constants[name]})])
        elif _is_before(greatest, window.start) or _is_before(window.end, least):
            return
        else:
            batches = self._read(file, ScanRequest(frozenset([name])))
        yield from (find_rows_within(window, self.layout.schema, batch)[0] for batch in batches)

    def _read(self, file: LiveFile, request: ScanRequest) -> Batches:
        for split in plan_scan(self.layout.label, self._fields, [file.data], request, Origin()).splits:
            current_monitor().check()
            yield from split.read()

    def _list_unsupported(self) -> Iterator[str]:
        settings = self.metadata.configuration
        if self.protocol.min_writer_version > _MAX_WRITER_VERSION:
            yield f"the writer version {self.protocol.min_writer_version}"
        unknown = sorted(set(self.protocol.writer_features or ()) - _HARMLESS_FEATURES)
        yield from (f"the feature {name!r}" for name in unknown)
        if self.is_enabled("delta.appendOnly"):
            yield "the property 'delta.appendOnly'"
        if settings.get("delta.columnMapping.mode", "none").lower() != "none":
            yield "the feature 'columnMapping'"
        constraints = (key.removeprefix(_CONSTRAINT) for key in settings if key.startswith(_CONSTRAINT))
        yield from (f"the constraint {name!r}" for name in constraints)
        for column, field in walk_fields(self.layout.fields):
            rules = (rule for key, rule in _COLUMN_RULES.items() if key in field["metadata"])
            yield from (f"{rule} in the column {column!r}" for rule in rules)


def _is_before(first: object, second: object) -> bool:
    """Tell whether both are dates or times, and the first is certainly earlier."""
    if not (isinstance(first, date) and isinstance(second, date)):
        return False
    return first.toordinal() + _MARGIN_DAYS < second.toordinal()
