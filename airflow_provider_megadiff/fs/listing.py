"""List the files of a source. Each file under its path is read once, is listed as skipped, or stops the job."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import filterfalse

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.fs.names import MANIFEST, is_documentation, is_hidden, is_marker, looks_like_data
from airflow_provider_megadiff.fs.paths import Entry, FilePath
from airflow_provider_megadiff.fs.table_formats import Table, find_table_around, find_table_at
from airflow_provider_megadiff.plurals import format_names
from airflow_provider_megadiff.runtime.skipped import list_skipped, merge_skipped
from airflow_provider_megadiff.spec.files import is_excluded
from airflow_provider_megadiff.spec.registry import known_extensions
from airflow_provider_megadiff.spec.summary import Skips

_WILDCARD = re.compile(r"[*?\[]")
_PARTITION_VALUE = re.compile(r"=[^/]*(?=/)")
_NAMES_IN_MESSAGE = 5


@dataclass(frozen=True)
class Listing:
    """The files of a source, in the order of their names, and a record of what was left out."""

    root: FilePath
    """The folder that contains all the files."""
    files: list[FilePath]
    """Each is pinned to the version that was listed."""
    skipped: Skips
    undecided: list[str]
    """Files that are not read, though their names say that they hold the source's kind of data."""
    manifest_folders: list[FilePath]
    """The folders that hold a dataset's manifest."""
    real_paths: frozenset[str]


def list_files(path: FilePath, extensions: Collection[str] | None, exclude: Sequence[str] = ()) -> Listing:
    """List the files to read for a file, folder or glob. There is at least one.

    Args:
        path: The source's path.
        extensions: A folder gives, at any depth, the files that have one of these or none at all. None takes any.
        exclude: Globs for the files and folders to leave out.

    Raises:
        JobError: There is no file, the path touches a table format's folder, or a file may or may not be data.
    """
    listing = find_files(path, extensions, exclude)
    if listing.undecided:
        names = format_names(listing.undecided, _NAMES_IN_MESSAGE)
        raise JobError(
            f"{path} holds {names}, which may be data or a backup. To leave "
            "such files out, list them in 'exclude'. To read them, name them with a glob: one that starts with "
            "'[!.]*' also takes names that start with '_'."
        )
    return listing


def find_files(path: FilePath, extensions: Collection[str] | None, exclude: Sequence[str] = ()) -> Listing:
    """List files as `list_files` does, but report the undecided ones instead of refusing them."""
    entry = path.find_entry()
    root, segments = (path, []) if entry else _split_glob(path)
    walk = _Walk(root, extensions, exclude)
    if entry is None:
        walk.match(_Visit(root, root.real_path, table=find_table_around(root)), segments)
    elif table := find_table_around(path):
        raise table.refusal()
    elif entry.is_folder:
        walk.take_folder(_Visit(root, root.real_path))
    else:
        walk.take_file(_Visit(entry.path, path.real_path, name=path.name))
    listing = walk.finish()
    if listing.files or listing.undecided:
        return listing
    cure = " Check 'exclude' too." if "excluded" in listing.skipped else ""
    if entry is None:
        raise JobError(f"No file matches {path}. Check the pattern.{cure}")
    wanted = " or ".join(extensions or ["data"])
    raise JobError(f"The folder {path} holds no {wanted} file. Check the path, or name the files with a glob.{cure}")


def list_strays(folder: FilePath, is_member: Callable[[str], bool]) -> Skips:
    """List the entries of a manifest's folder that are neither in the manifest nor marker files."""
    strays = (
        _display_name(entry.path.name, entry)
        for entry in folder.list_entries()
        if not is_member(entry.path.name) and not is_marker(entry.path.name, is_folder=entry.is_folder)
    )
    return list_skipped("not_in_manifest", map(_hide_partition_values, strays))


def _display_name(name: str, entry: Entry) -> str:
    return f"{name}/" if entry.is_folder else name


def _hide_partition_values(name: str) -> str:
    """Keep data values, which may be protected, out of summaries and messages."""
    return _PARTITION_VALUE.sub("=*", name)


def _relative_path(folder: FilePath, inner: FilePath) -> str:
    return inner.path.removeprefix(folder.path.rstrip("/"))


def _split_glob(pattern: FilePath) -> tuple[FilePath, list[str]]:
    """Split a glob into the folder before its first wildcard, and the names from there on."""
    glob = (pattern.label if pattern.is_local else pattern.path).rstrip("/")  # never match the working folder's name

    def names_a_folder(wildcard: re.Match[str]) -> bool:
        """Tell whether a wildcard is part of a real folder's name, as in `Data [2024]/*.csv`."""
        _, slash, below = glob[wildcard.start() :].partition("/")
        return bool(slash) and replace(pattern, path=pattern.path.removesuffix(below)).exists()

    wildcard = next(filterfalse(names_a_folder, _WILDCARD.finditer(glob)), None)
    if wildcard is None:
        raise JobError(f"There is no file or folder {pattern}. Check the path.")
    segments = glob[glob.rfind("/", 0, wildcard.start()) + 1 :]
    if any("**" in segment and segment != "**" for segment in segments.split("/")):
        raise JobError(f"{pattern}: '**' stands for whole folders, so it needs slashes around it, as in '**/*.csv'.")
    root = FilePath(pattern.fs, pattern.path.removesuffix(segments), pattern.label.partition(segments)[0])
    return root, [segment for segment in segments.split("/") if segment not in ("", ".")]


@dataclass(frozen=True)
class _Visit:
    """A file or folder, and how the walk reached it."""

    path: FilePath
    real_path: str
    name: str = ""
    """Its path below the root."""
    hidden: bool = False
    """Whether a name in its path is hidden, and no glob asked for it."""
    linked: bool = False
    table: Table | None = None
    parents: tuple[str, ...] = ()
    """The real paths of the folders above it, to detect a loop of links."""


@dataclass
class _Walk:
    """Walks a folder or glob, and classifies each file as read, skipped or undecided."""

    root: FilePath
    extensions: Collection[str] | None
    exclude: Sequence[str]
    _taken: dict[str, _Visit] = field(default_factory=dict)
    _skipped: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    _undecided: set[str] = field(default_factory=set)
    _manifest_folders: list[FilePath] = field(default_factory=list)
    _listed: dict[str, Sequence[Entry]] = field(default_factory=dict)

    def match(self, folder: _Visit, segments: Sequence[str]) -> None:
        """Take what the rest of a glob matches in this folder."""
        segment, *rest = segments
        if segment == "**" and rest:
            self.match(folder, rest)
        for inner, is_folder in self._enter(folder, segment):
            if is_folder and (rest or segment == "**"):
                self.match(inner, segments if segment == "**" else rest)
            elif is_folder:
                self.take_folder(inner)
            elif not rest:
                self._classify_file(inner, wanted=not (segment.endswith("*") and is_documentation(inner.path.name)))

    def take_folder(self, folder: _Visit) -> None:
        """Take the files of the source's kind from a folder, at any depth."""
        if table := folder.table or self._find_table(folder):
            raise table.refusal()
        if any(entry.path.name == MANIFEST for entry in self._list(folder)):
            self._manifest_folders.append(folder.path)
        for inner, is_folder in self._enter(folder, "*"):
            if is_folder:
                self.take_folder(inner)
            else:
                self._classify_file(inner, wanted=self._has_wanted_extension(inner.path))

    def take_file(self, file: _Visit) -> None:
        """Add a file to the listing, and pin its version."""
        if file.table:
            raise file.table.refusal()
        self._taken[file.path.path] = replace(file, path=file.path.pin())

    def finish(self) -> Listing:
        """Build the listing. A file that links also lead to is kept once, preferably under its real name."""
        real: dict[str, _Visit] = {}
        for file in sorted(self._taken.values(), key=lambda file: (file.linked, file.name)):
            if real.setdefault(file.real_path, file) is not file:
                self._skipped["duplicate_link"].add(file.name)
            elif file.path.size == 0:
                self._skipped["empty_file"].add(file.name)
        skipped = (list_skipped(cause, map(_hide_partition_values, names)) for cause, names in self._skipped.items())
        files = [file.path for file in sorted(real.values(), key=lambda file: file.name.split("/"))]
        undecided = sorted(map(_hide_partition_values, self._undecided))
        return Listing(self.root, files, merge_skipped(skipped), undecided, self._manifest_folders, frozenset(real))

    def _enter(self, folder: _Visit, segment: str) -> list[tuple[_Visit, bool]]:
        """Return what matches one step of a glob in a folder, each with whether it is a folder."""
        if folder.real_path in folder.parents:
            self._skipped["duplicate_link"].add(f"{folder.name}/")
            return []
        table = folder.table or self._find_table(folder)
        found, parents = [], (*folder.parents, folder.real_path)
        for entry in self._list(folder):
            base_name = entry.path.name
            if base_name != segment and (
                not fnmatchcase(base_name, segment) or is_marker(base_name, is_folder=entry.is_folder)
            ):
                continue
            name = posixpath.join(folder.name, base_name)
            hidden = is_hidden(base_name) and not segment.startswith((".", "_", "["))
            if is_excluded(name, self.exclude):
                self._skipped["excluded"].add(_display_name(name, entry))
            elif hidden and entry.is_folder and base_name.startswith("."):
                self._skipped["hidden_folder"].add(f"{name}/")
            else:
                around = table or (find_table_around(entry.path) if entry.is_link else None)
                # Resolving every path would cost a system call for each of its folders.
                real_path = (
                    entry.path.real_path
                    if entry.is_link
                    else folder.real_path + _relative_path(folder.path, entry.path)
                )
                linked = folder.linked or entry.is_link
                inner = _Visit(entry.path, real_path, name, folder.hidden or hidden, linked, around, parents)
                found.append((inner, entry.is_folder))
        return found

    def _list(self, folder: _Visit) -> Sequence[Entry]:
        if folder.path.path not in self._listed:
            self._listed[folder.path.path] = folder.path.list_entries()
        return self._listed[folder.path.path]

    def _find_table(self, folder: _Visit) -> Table | None:
        return find_table_at(folder.path, (entry.path.name for entry in self._list(folder) if entry.is_folder))

    def _has_wanted_extension(self, file: FilePath) -> bool:
        if is_documentation(file.name):
            return False
        if self.extensions is None:
            known = known_extensions()
            return file.extension in known or not looks_like_data(file.name, known)
        return not file.extension or file.extension in self.extensions

    def _classify_file(self, file: _Visit, *, wanted: bool) -> None:
        """Take a file, or record it as skipped or undecided."""
        name = file.path.name
        # A file with no extension is a part, as Hive names them, unless its own name hides it.
        is_part = wanted and not file.path.extension and not is_hidden(name)
        if wanted and not file.hidden:
            self.take_file(file)
        elif is_documentation(name) or not (is_part or looks_like_data(name, self.extensions or known_extensions())):
            self._skipped["unrelated_file"].add(file.name)
        elif file.path.size == 0:
            self._skipped["empty_file"].add(file.name)
        else:
            self._undecided.add(file.name)
