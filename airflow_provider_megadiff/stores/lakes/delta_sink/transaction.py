"""One load of a Delta table, from the first look at its log to the commit."""

import logging
import posixpath
import uuid
import zlib
from collections.abc import Mapping, Sequence
from contextlib import closing
from itertools import chain
from typing import cast

from airflow_provider_megadiff.errors import JobError, MegadiffError, TransientError
from airflow_provider_megadiff.fs.paths import locate
from airflow_provider_megadiff.fs.table_formats import DELTA
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.overlap import reads
from airflow_provider_megadiff.spec.source import Source, Window
from airflow_provider_megadiff.spec.table_sinks import DeltaSink
from airflow_provider_megadiff.stores.lakes.delta_log import list_commits, open_table, storage_options, translate_errors
from airflow_provider_megadiff.stores.lakes.delta_sink.commit import build_actions, write_commit
from airflow_provider_megadiff.stores.lakes.delta_sink.files import (
    FILE_NAME,
    FileWriter,
    StagedFile,
    list_all_files,
    remove_files,
)
from airflow_provider_megadiff.stores.lakes.delta_sink.layout import Layout, plan_layout
from airflow_provider_megadiff.stores.lakes.delta_sink.snapshot import Replaced, Snapshot
from airflow_provider_megadiff.stores.sink import Draft, Overlap, Transaction
from airflow_provider_megadiff.stores.table_sink import check_may_empty, check_mode, find_window_column
from airflow_provider_megadiff.values.inference import InferredType
from airflow_provider_megadiff.values.schema import ColumnKind, Schema, find_name
from airflow_provider_megadiff.values.union import conform

_COMMIT_ATTEMPTS = 20
_CHECKPOINT_INTERVAL = 10

_log = logging.getLogger(__name__)


class DeltaTransaction(Transaction[StagedFile]):
    """Replaces a table's rows, or those in a window. It fails if another writer changes those same rows meanwhile."""

    def __init__(self, sink: DeltaSink, resolve: Resolver) -> None:
        self.label = sink.label
        self._sink = sink
        self._root = locate(sink.path, sink.conn_id, resolve)
        self._load = uuid.uuid4().hex
        self._window: Window | None = None
        self._replaced: Replaced | None = None
        self._may_be_published = False
        storage_options(self._root)  # refuses a file system that deltalake cannot reach
        self._base = self._open_latest()
        if self._base is None:
            self._check_folder_is_free()

    def overlap_with(self, source: Source) -> Overlap:
        return Overlap.MIXED if reads(source, self._sink.path) else Overlap.NONE

    def set_window(self, window: Window | None, *, includes_previous: bool = False) -> None:
        self._window = window

    def prepare(self, schema: Schema, document_types: Mapping[str, InferredType] | None = None) -> FileWriter:
        base, window = self._base, self._window
        existing = base.layout if base else None
        keeps_rows = bool(window and base and base.has_rows)
        layout = plan_layout(self._sink, schema, document_types, existing, keeps_rows=keeps_rows)
        known = {name.lower() for name in existing.schema.names} if existing else set()
        awaits_types = document_types is None and any(
            column.kind is ColumnKind.DOCUMENT and column.name.lower() not in known for column in schema.columns
        )
        if not awaits_types and not schema.discovered:
            layout.check_partitioning()
        if window:
            self._check_window(window, schema)
        if base and layout.has_local_timestamps and "timestampNtz" not in (base.protocol.writer_features or ()):
            raise JobError(
                f"{self.label} needs the feature 'timestampNtz' for a new column of timestamps without a zone. That "
                "can lock out older readers, so add it yourself, or cast the field to a timestamp."
            )
        return FileWriter(self._root, self._load, schema, layout, window, awaits_types)

    def check(self, draft: Draft[StagedFile]) -> None:
        if not draft.rows and any(own.has_rows for own in self._find_replaced().files):
            check_may_empty(self._sink)

    def commit(self, draft: Draft[StagedFile], monitor: Monitor | None = None) -> None:
        self.check(draft)
        writer, replaced = cast(FileWriter, draft.writer), self._find_replaced()
        layout = writer.layout
        if not draft.rows:
            # Documents have no types without rows, and a guess would bind every later load.
            if not replaced.files and (self._base or writer.schema.discovered):
                return
            layout = self._base.layout if self._base else layout
        added = [*draft.receipts, *self._rewrite(writer, replaced)]
        version = self._publish(layout, added, replaced, monitor)
        try:
            self._tidy(version, added)
        except MegadiffError as error:
            _log.warning("The rows are published, but the table was not tidied. %s", error)

    def abort(self) -> None:
        if not self._may_be_published:
            remove_files(self._root, list_all_files(self._root), self._load)

    def _open_latest(self) -> Snapshot | None:
        if not list_commits(self._root):
            return None
        latest = Snapshot(self._root, self.label)
        check_mode(self._sink, has_rows=latest.has_rows)
        wanted, found = self._sink.partition_by, latest.layout.partition_by
        if wanted and list(map(str.lower, wanted)) != list(map(str.lower, found)):
            raise JobError(
                f"{self.label} is partitioned by {list(found)}, but 'partition_by' is {list(wanted)}. "
                "Remove the setting, or load a new table."
            )
        return latest

    def _check_folder_is_free(self) -> None:
        """Refuse to make a table among other files, which a later VACUUM would delete. A killed load's do not count."""
        for file in list_all_files(self._root):
            is_hidden = file.name.startswith(".") and file.name != "."
            if not (is_hidden or FILE_NAME.fullmatch(file.name) or f"/{DELTA.log_folder}/" in file.path):
                raise JobError(f"{self.label} has files, but is not a Delta table. Load a new or an empty folder.")

    def _check_window(self, window: Window, schema: Schema) -> None:
        if schema.discovered and find_name(window.field, schema.names) is None:
            return  # documents have fields only if there are rows, and a row without this one is rejected
        name = find_window_column(window, schema).name
        if self._base and name.lower() not in map(str.lower, self._base.layout.schema.names):
            raise JobError(
                f"{self.label} has no column {name!r}, by which to find the rows of the window. "
                "Replace the whole table once, without a window."
            )

    def _find_replaced(self) -> Replaced:
        if self._replaced is None:
            self._replaced = self._base.find_replaced(self._window) if self._base else Replaced([], [])
        return self._replaced

    def _rewrite(self, writer: FileWriter, replaced: Replaced) -> list[StagedFile]:
        """Write again the rows outside the window that share a file with rows inside it."""
        if not (replaced.mixed and self._base and self._window):
            return []
        if self._base.is_enabled("delta.enableChangeDataFeed"):  # it would report those rows as changed
            raise self._base.unsupported_error("a change data feed and files that lie only partly in the window")
        with closing(writer.open()) as task:
            for batch in chain.from_iterable(self._base.read_outside(file, self._window) for file in replaced.mixed):
                task.write_converted(conform(batch, writer.layout.schema.columns, self.label))
            files = task.finish()
        if self.verification and any(zlib.crc32((self._root / own.path).read_bytes()) != own.crc32 for own in files):
            raise writer.damaged_error()
        return files

    def _publish(self, layout: Layout, added: Sequence[StagedFile], replaced: Replaced, monitor: Monitor | None) -> int:
        """Commit on top of the latest version, as long as other writers have left the replaced rows alone."""
        for _ in range(_COMMIT_ATTEMPTS):
            latest = self._open_latest()
            if self._conflicts_with(latest, layout, replaced):
                break
            if monitor:
                monitor.check()
            version = latest.version + 1 if latest else 0
            self._may_be_published = True  # after an error we cannot tell, so the files must stay
            if write_commit(self._root, version, build_actions(latest, layout, added, replaced.files)):
                return version
            self._may_be_published = False
        raise TransientError(f"Another writer changed {self.label} meanwhile. Nothing was published. Run it again.")

    def _conflicts_with(self, latest: Snapshot | None, layout: Layout, replaced: Replaced) -> bool:
        base = self._base
        if latest is None or (base and base.metadata.id != latest.metadata.id):
            return base is not None
        if base and base.version == latest.version:
            return False
        # A change of tags holds only for the rows that were there when it was checked.
        is_retagged = base is not None and self._window is not None and base.has_rows != latest.has_rows
        if latest.layout != layout and (base is None or is_retagged or latest.layout != base.layout):
            return True
        now = latest.find_replaced(self._window).files
        return {file.identity for file in now} != {file.identity for file in replaced.files}

    def _tidy(self, version: int, added: Sequence[StagedFile]) -> None:
        """Remove the files of tasks that ran twice, and now and then write a checkpoint, so that the log opens fast."""
        published = {(self._root / file.path).path for file in added}
        for folder in {posixpath.dirname(file.path) for file in added}:
            others = [file for file in (self._root / folder).list() if file.path not in published]
            remove_files(self._root, others, self._load)
        if version and not version % _CHECKPOINT_INTERVAL:
            with translate_errors(self.label):
                open_table(self._root, version).create_checkpoint()
