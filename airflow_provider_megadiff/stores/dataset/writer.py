"""The dataset as a sink: replace all its rows in one commit, or leave them as they are."""

import logging
import secrets
import time
from collections.abc import Mapping
from functools import partial
from typing import cast

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import DataError, JobError, MegadiffError, TransientError
from airflow_provider_megadiff.fs.names import MANIFEST
from airflow_provider_megadiff.fs.paths import FilePath, locate
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.overlap import lies_in_sink, reads_sink
from airflow_provider_megadiff.spec.registry import SINKS, known_extensions
from airflow_provider_megadiff.spec.sinks import DatasetSink, SameFormatSink
from airflow_provider_megadiff.spec.source import Source, Window
from airflow_provider_megadiff.stores.dataset.folder import STAGED_NAME, folder_at
from airflow_provider_megadiff.stores.dataset.formats import part_format
from airflow_provider_megadiff.stores.dataset.manifest import PART_NAME, DamagedManifestError, DataFile, Manifest
from airflow_provider_megadiff.stores.dataset.parts import PartWriter, written_at
from airflow_provider_megadiff.stores.dataset.source import locate_dataset
from airflow_provider_megadiff.stores.sink import Contents, Draft, Overlap, Transaction
from airflow_provider_megadiff.values.inference import InferredType
from airflow_provider_megadiff.values.schema import Schema

_log = logging.getLogger(__name__)

_LONGEST_WRITE_SECONDS = 24 * 3600


class DatasetWriter(Transaction[DataFile]):
    """Replaces a dataset. The commit succeeds only if the dataset is still as it was when the transaction began."""

    def __init__(self, sink: DatasetSink, resolve: Resolver) -> None:
        self.sink = sink
        self.path = locate(sink.path, sink.conn_id, resolve)
        self.label = str(self.path)
        self.may_delete_rows = sink.replace
        self._resolve = resolve
        self._folder = folder_at(self.path, private=sink.private)
        self._version = self._folder.current()
        self._base = self._load_base()
        if self._base is not None:
            owns_locations = partial(_are_in_parts, [part.name for part in self._base.parts])
            schema, has_rows = self._base.storage.schema, self._base.rows > 0
            self.previous = Contents(sink.dataset, schema, has_rows, self._base.window, owns_locations)
        self._is_new = self._version is None and not self.path.exists()
        self._id = secrets.token_hex(8)
        self._window: Window | None = None
        self._offered: bytes | None = None
        self._committed = False

    def abort(self) -> None:
        if not self._committed and not self._may_have_committed():
            self._folder.remove(file for file in self._folder.parts() if self._id in file.name)
            if self._is_new:
                self._folder.remove_if_empty()

    def overlap_with(self, source: Source) -> Overlap:
        if locate_dataset(source, self._resolve) == self.path:
            return Overlap.SAME
        if not reads_sink(source, self.sink):
            return Overlap.NONE
        return Overlap.INSIDE if lies_in_sink(source, self.sink) else Overlap.MIXED

    def take_defaults_from(self, source: Source) -> None:
        """Give a sink that names no format that of the dataset it replaces, else that of the source, else Parquet."""
        if not isinstance(self.sink, SameFormatSink):
            return
        manifest = self._base
        folder = locate_dataset(source, self._resolve)
        if manifest is None and folder is not None and (folder / MANIFEST).exists():
            manifest = Manifest.load((folder / MANIFEST).read_bytes(), str(folder / MANIFEST))
        chosen = manifest.part_format if manifest else "parquet"
        self.sink = cast(DatasetSink, SINKS.validate(self.sink.settings() | {"type": chosen}))

    def set_window(self, window: Window | None, *, includes_previous: bool = False) -> None:
        """Record the window of the rows. Refuse to replace the rows of another window, unless the sink allows it."""
        if self._base is not None and self._base.window != window and not (self.sink.replace or includes_previous):
            raise JobError(
                f"{self.path} holds {_describe(self._base.window)}, but this job writes {_describe(window)}. "
                "Put the window in the sink's path, or set 'replace: true' on the sink."
            )
        self._window = window

    def prepare(self, schema: Schema, document_types: Mapping[str, InferredType] | None = None) -> PartWriter:
        encoder = part_format(self.sink.type).encoder(self.sink, schema, document_types or {}, self._resolve)
        return PartWriter(self._folder, schema, encoder, self.sink.type, f"-{self._id}.{self.sink.type}")

    def check(self, draft: Draft[DataFile]) -> None:
        """Refuse to replace rows by none, unless the sink allows it. A damaged manifest may stand for rows."""
        had_rows = self._version is not None and (self._base is None or self._base.rows > 0)
        if had_rows and not draft.rows and not self.sink.allow_empty:
            raise DataError(
                f"The job has no rows to write, and would empty {self.path}, which was left as it is. Check the "
                "source. If no rows is right, set 'allow_empty: true' on the sink, or pass --allow-empty."
            )

    def commit(self, draft: Draft[DataFile], monitor: Monitor | None = None) -> None:
        """Publish the draft's parts, replace the manifest, and remove all other parts."""
        self.check(draft)
        writer = cast(PartWriter, draft.writer)
        parts = tuple(draft.receipts) or (writer.write_empty_part(),)
        manifest = Manifest(self.sink.type, writer.encoder.storage, self._window, parts)
        if monitor:
            monitor.check()
        if self._version is None and not self._is_new:
            _warn_of_plain_files(self.path)
        names = {part.name for part in parts}
        if self._folder.current() != self._version or not self._folder.publish(names):
            raise self._conflict()
        # Whoever wrote these began before our commit, and so can never commit after it.
        listed = self._folder.parts()
        if not names <= {file.name for file in listed} or not self._swap(manifest.dump()):
            raise self._conflict()
        self._committed = True
        self._sweep([file for file in listed if file.name not in names])

    def _conflict(self) -> TransientError:
        return TransientError(
            f"Another job changed {self.path} while this one was writing it, so nothing was committed. "
            "Run the job again, or give each job a path of its own."
        )

    def _load_base(self) -> Manifest | None:
        """Load the manifest that the commit replaces. A damaged one counts as none, if the sink may replace it."""
        if self._version is None:
            return None
        try:
            return Manifest.load(self._version.data, str(self.path / MANIFEST))
        except DamagedManifestError:
            if self.sink.replace:
                return None
            raise

    def _swap(self, manifest: bytes) -> bool:
        """Replace the manifest, and return False if another writer did so first.

        The store may have taken the manifest although its answer was lost, and then refuses the client's retry.
        """
        self._offered = manifest
        try:
            if self._folder.swap(self._version, manifest) or self._is_current():
                return True
        except TransientError:
            if self._is_current():
                return True
            raise
        except JobError:  # a plain refusal, such as for want of rights
            if self._is_current():
                return True
            self._offered = None
            raise
        self._offered = None
        return False

    def _is_current(self) -> bool:
        current = self._folder.current()
        return current is not None and current.data == self._offered

    def _may_have_committed(self) -> bool:
        """Tell whether our manifest may be in force. A request that got no answer may still take effect."""
        return self._offered is not None and (not self.path.is_local or self._is_current())

    def _sweep(self, files: list[FilePath]) -> None:
        """Remove the published parts first, since other tools count their rows until they are gone."""
        staged = {file for file in files if STAGED_NAME.fullmatch(file.name)}
        try:
            self._folder.remove(file for file in files if file not in staged and not self._may_be_in_use(file.name))
            self._folder.remove(staged)
        except MegadiffError as error:
            _log.warning("The dataset is committed, but old parts remain until the next commit. %s", error)

    def _may_be_in_use(self, name: str) -> bool:
        """Tell whether another writer may still commit this part, which can happen without an atomic swap."""
        if self._folder.has_atomic_swap or (self._version is not None and name.encode() in self._version.data):
            return False
        return time.time() - written_at(name) < _LONGEST_WRITE_SECONDS


def _warn_of_plain_files(folder: FilePath) -> None:
    known = known_extensions()
    names = (file.name for file in folder.list() if file.extension in known)
    if plain := next((name for name in names if name != MANIFEST and not PART_NAME.fullmatch(name)), None):
        _log.warning(
            "%s holds other data files, such as %s. They stay, but as a source the folder now gives only the dataset's "
            "rows. To read them, name them by their own paths.",
            folder,
            plain,
        )


def _describe(window: Window | None) -> str:
    if window is None:
        return "rows without a window"
    return f"the window of {window.field!r} from {window.start.isoformat()} to {window.end.isoformat()}"


def _are_in_parts(names: list[str], locations: pa.Array) -> pa.Array:
    """Tell which row locations name one of these parts."""
    found = pc.struct_field(pc.extract_regex(locations, f"(?P<part>{PART_NAME.pattern})"), "part")
    return pc.is_in(found, pa.array(names, pa.string()))
