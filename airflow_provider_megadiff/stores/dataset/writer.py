"""Replacing a dataset, wholly or not at all, and removing one."""

import logging
import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from airflow_provider_megadiff.errors import DataError, JobError, MegadiffError, TransientError
from airflow_provider_megadiff.fs.names import MANIFEST
from airflow_provider_megadiff.fs.paths import FilePath, locate
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.files import EXTENSIONS, DatasetSource
from airflow_provider_megadiff.spec.sinks import Sink
from airflow_provider_megadiff.spec.source import Window
from airflow_provider_megadiff.stores.dataset.folder import NEXT_MANIFEST, STAGED_NAME, folder_at
from airflow_provider_megadiff.stores.dataset.formats import part_format
from airflow_provider_megadiff.stores.dataset.manifest import PART_NAME, DamagedManifestError, DataFile, Manifest
from airflow_provider_megadiff.stores.dataset.parts import PartWriter, written_at
from airflow_provider_megadiff.values.inference import InferredType
from airflow_provider_megadiff.values.schema import Schema

_log = logging.getLogger(__name__)

_LONGEST_WRITE_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Draft:
    """Staged parts that are to become a dataset. A part that is in no draft, as a retried task's, is removed."""

    written_by: PartWriter
    parts: Sequence[DataFile]

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)


class DatasetWriter:
    """A transaction: `prepare` a writer of parts, and `commit` them. Leaving it without a commit removes them.

    The commit succeeds only if the dataset is still as it was when the transaction began. So a job whose output may
    also be its input must begin the transaction first.

    Attributes:
        base: The manifest that the commit replaces. None if there is none, or a damaged one that may be replaced.
    """

    def __init__(self, sink: Sink, resolve: Resolver) -> None:
        self.sink = sink
        self.path = locate(sink.path, sink.conn_id, resolve)
        self._resolve = resolve
        self._folder = folder_at(self.path, private=sink.private)
        self._version = self._folder.current()
        self.base = self._load_base()
        self._is_new = self._version is None and not self.path.exists()
        self._id = secrets.token_hex(8)
        self._window: Window | None = None
        self._offered: bytes | None = None
        self._committed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(MegadiffError):  # the next commit removes what this leaves
            if not self._committed and not self._may_have_committed():
                self._folder.remove(file for file in self._folder.parts() if self._id in file.name)
                if self._is_new:
                    self._folder.remove_if_empty()

    def set_window(self, window: Window | None, *, extends_base: bool = False) -> None:
        """Say which window the rows cover, and refuse to replace another, unless the rows include those of `base`."""
        if self.base is not None and self.base.window != window and not (self.sink.replace or extends_base):
            raise JobError(
                f"{self.path} holds {_describe(self.base.window)}, but this job writes {_describe(window)}. "
                "Put the window in the sink's path, or set 'replace: true' on the sink."
            )
        self._window = window

    def prepare(self, schema: Schema, shapes: Mapping[str, InferredType] | None = None) -> PartWriter:
        """Make a writer of staged parts, which tasks on any machine may use."""
        encoder = part_format(self.sink.type).encoder(self.sink, schema, shapes or {}, self._resolve)
        return PartWriter(self._folder, schema, encoder, f"-{self._id}.{self.sink.type}")

    def check_not_emptied(self, draft: Draft, note: str = "") -> None:
        """Refuse to replace rows by none, unless the sink allows it. A damaged manifest may stand for rows."""
        had_rows = self._version is not None and (self.base is None or self.base.rows > 0)
        if had_rows and not draft.rows and not self.sink.allow_empty:
            raise DataError(
                f"The job has no rows to write, and would empty {self.path}, which was left as it is. Check the "
                f"source. If no rows is right, set 'allow_empty: true' on the sink, or pass --allow-empty.{note}"
            )

    def commit(self, draft: Draft, monitor: Monitor | None = None) -> None:
        """Publish the draft's parts, replace the manifest, and remove all other parts."""
        self.check_not_emptied(draft)
        parts = tuple(draft.parts) or (draft.written_by.write_one([]),)
        manifest = Manifest(self.sink.type, draft.written_by.encoder.storage, self._window, parts)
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
        if self._version is None:
            return None
        try:
            return Manifest.load(self._version.data, str(self.path / MANIFEST))
        except DamagedManifestError:
            if self.sink.replace:
                return None
            raise

    def _swap(self, manifest: bytes) -> bool:
        """The store may have taken the manifest although its answer was lost, and then refuses the client's retry."""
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
        """A request that got no answer may yet take effect."""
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
        """Without an atomic swap, a writer that is publishing now may still replace our manifest with its own."""
        if self._folder.has_atomic_swap or (self._version is not None and name.encode() in self._version.data):
            return False
        return time.time() - written_at(name) < _LONGEST_WRITE_SECONDS


def _warn_of_plain_files(folder: FilePath) -> None:
    known = {extension for extensions in EXTENSIONS.values() for extension in extensions}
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


def remove_dataset(source: DatasetSource, resolve: Resolver) -> None:
    """Remove what megadiff wrote in a folder, committed or not, and then the folder if it is empty."""
    folder = folder_at(locate(source.path, source.conn_id, resolve))
    current, own = folder.current(), [folder.path / NEXT_MANIFEST]
    if current is not None:
        with suppress(DataError):
            Manifest.load(current.data, MANIFEST)
            own.append(folder.path / MANIFEST)
    folder.remove(folder.parts())
    folder.remove(own)  # last, so that what an interruption leaves cannot pass for plain files
    folder.remove_if_empty()
