"""Classify files and folders by their names."""

import re
from collections.abc import Collection
from functools import cache

MANIFEST = "_manifest.json"

_MARKER_FILE = re.compile(
    r"""
    _SUCCESS.* | _(started|committed)_.* | _(common_)?metadata | .*\.crc | .*_\$folder\$  # Hadoop, Spark and EMR
    | \..*\.inprogress(\..*)?                                                             # Flink
    | _manifest\.(json|next) | _staged-[-0-9a-f]+                                         # megadiff
    | \._.* | \.DS_Store | Thumbs\.db | desktop\.ini | \.nfs[0-9a-f]+                     # operating systems
    | \..*\.sw[a-p] | \.~lock\..* | \.\#.* | ~\$.*                                        # editors
    | \.git(keep|ignore|attributes)? | \.keep
    """,
    re.VERBOSE,
)
_TOOL_FOLDER = re.compile(
    r"""
    _temporary | _tmp\..* | _task_tmp\..* | _impala_insert_staging | __magic.* | __MACOSX | __pycache__
    | \.(git|hg|svn|dvc|idea|vscode|venv|cache|ipynb_checkpoints|snapshots?|zfs|fseventsd|Spotlight-V100)
    | \.(Trash.*|.*[sS]taging.*|.*_cache)
    """,
    re.VERBOSE,
)
_DOCUMENTATION = re.compile(r"(readme|licen[cs]e)(\.(txt|md|rst))?", re.IGNORECASE)
_COMPRESSED_PART = r"^[^.]+\.(xz|lzma|lz4|lzo|snappy|deflate|br|z|zstd|gzip|bzip2)$"


def is_marker(name: str, *, is_folder: bool = False) -> bool:
    """Tell whether a known tool keeps this file or folder for itself, so that it holds none of a source's rows."""
    return bool((_TOOL_FOLDER if is_folder else _MARKER_FILE).fullmatch(name))


def is_hidden(name: str) -> bool:
    """Tell whether Hadoop and Spark would skip this name. A partition such as `_day=1` is not hidden."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def is_documentation(name: str) -> bool:
    """Tell whether this is a README or a licence, whose extension can make it look like data."""
    return bool(_DOCUMENTATION.fullmatch(name))


def looks_like_data(name: str, extensions: Collection[str]) -> bool:
    """Tell whether a name holds one of the extensions anywhere, as `a.csv.1` does, or is that of a compressed part."""
    return bool(_compile_data_name(tuple(extensions)).search(name))


@cache
def _compile_data_name(extensions: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(f"({'|'.join(map(re.escape, extensions))})(?![a-z])|{_COMPRESSED_PART}", re.IGNORECASE)
