"""Identify the version of a file, to detect that it changed while it was being read."""

import os
import socket
from collections.abc import Mapping
from typing import Any

Version = Mapping[str, str]

_REMOTE_ATTRIBUTES = ("size", "ETag", "etag", "generation", "mtime", "modify", "modificationTime")


def local_version(status: os.stat_result) -> Version:
    """Build the version of a file on a disk. Inodes are compared on one machine only, since mounts number their own."""
    return {
        "size": str(status.st_size),
        "modified": str(status.st_mtime_ns),
        f"inode on {socket.gethostname()}": f"{status.st_ino} {status.st_ctime_ns}",
    }


def remote_version(info: Mapping[str, Any]) -> Version:
    """Build the version of a file from what fsspec says of it. Some stores quote an ETag in one answer only."""
    return {name: str(info[name]).strip('"') for name in _REMOTE_ATTRIBUTES if info.get(name) not in (None, "")}


def is_same_version(first: Version, second: Version) -> bool:
    """Tell whether two versions agree in every attribute that both have."""
    return all(first[name] == second[name] for name in first.keys() & second.keys())
