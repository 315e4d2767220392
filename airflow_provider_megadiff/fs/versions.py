"""The marks by which one version of a file is told from the next."""

import os
import socket
from collections.abc import Mapping
from typing import Any

Version = Mapping[str, str]

_REMOTE_MARKS = ("size", "ETag", "etag", "generation", "mtime", "modify", "modificationTime")


def local_version(status: os.stat_result) -> Version:
    """Build the version of a file on a disk. Inodes are compared on one machine only, since mounts number their own."""
    return {
        "size": str(status.st_size),
        "modified": str(status.st_mtime_ns),
        f"inode on {socket.gethostname()}": f"{status.st_ino} {status.st_ctime_ns}",
    }


def remote_version(info: Mapping[str, Any]) -> Version:
    """Build the version of a file from what fsspec says of it. Some stores quote an ETag in one answer only."""
    return {mark: str(info[mark]).strip('"') for mark in _REMOTE_MARKS if info.get(mark) not in (None, "")}


def is_same_version(first: Version, second: Version) -> bool:
    """Compare the marks that both have."""
    return all(first[mark] == second[mark] for mark in first.keys() & second.keys())
