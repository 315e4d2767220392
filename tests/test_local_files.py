import errno
import os
import stat

import pytest

from airflow_provider_megadiff.local_files import replace_file


def test_the_content_is_synced_before_its_name(tmp_path, monkeypatch):
    file, synced = tmp_path / "undo.json", []
    monkeypatch.setattr(os, "fsync", lambda own: synced.append((stat.S_ISDIR(os.fstat(own).st_mode), file.exists())))
    replace_file(file, b"new")
    assert synced == [(False, False), (True, True)]
    assert (file.read_bytes(), stat.S_IMODE(file.stat().st_mode)) == (b"new", 0o600)


def test_a_failed_write_leaves_only_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    file = tmp_path / "plan.json"
    file.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        replace_file(file, b"new")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]
