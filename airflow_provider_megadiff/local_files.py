"""Write files on a disk so that they survive a crash."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path


def replace_file(path: Path, content: bytes, *, keep_owner: bool = False) -> None:
    """Create or replace a file in one step. Only its owner can read it, and it is on the disk once this returns.

    Args:
        path: The file, in a folder that exists.
        content: Its new content.
        keep_owner: Whether to keep the owner of the old file, so that a run as root does not lock them out.
    """
    handle, draft = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)  # with mode 0600
    try:
        with open(handle, "wb") as stream:
            if keep_owner:
                with suppress(FileNotFoundError, PermissionError):
                    os.fchown(handle, path.stat().st_uid, path.stat().st_gid)
            stream.write(content)
            stream.flush()
            os.fsync(handle)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Put the names in a folder on the disk. To sync a file does not save its name."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
