"""Split a run's differing keys into new, persisting and healed, by comparing their hashes with an earlier run's.

A short key can be guessed from its hash. So the hashes count as data values: they expire with the report, and a
protected key gets none.
"""

import hashlib
import json
from uuid import UUID

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.diff.differing_keys import DifferingKeys
from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.jobs.history.records import KEYS, IndexEntry, read_record, summarise_result
from airflow_provider_megadiff.spec.history import KeyChanges, TryRecord, UntrackedCause
from airflow_provider_megadiff.spec.sql_literals import HIDDEN
from airflow_provider_megadiff.spec.summary import SIDES, Summary

Hashes = npt.NDArray[np.uint64]

_HASH = np.dtype("<u8")
_QUOTED_NUMBER = r'"(-?[0-9.]+)"'
"""A CSV cell is text or a number depending on the other side, which may be empty in one run and not in the next."""


def track_keys(
    summary: Summary,
    keys: DifferingKeys,
    folder: FilePath,
    *,
    try_id: UUID,
    label: str | None,
    before: tuple[IndexEntry, FilePath] | None,
) -> TryRecord:
    """Store the hashes of a comparison's differing keys, and build its record.

    Args:
        summary: The comparison's summary.
        keys: Its differing keys.
        folder: The folder of this try.
        try_id: The id of this try.
        label: The name of a mapped task's index. The same index may stand for another table in the next run.
        before: The run before, with the folder of its last try.
    """
    record = TryRecord(
        try_id=try_id,
        result=summarise_result(summary),
        key_digest=_digest([summary.keys, label]),
        source_digest=_digest_sources(summary),
    )
    changes: KeyChanges | UntrackedCause | None = _find_obstacle(summary, keys)
    if changes is None:
        hashes = _hash_keys(keys.read())
        (folder / KEYS).write_bytes(hashes.tobytes())
        changes = _compare_keys(record, hashes, *before) if before else "first_run"
    return record.model_copy(update={"keys": changes})


def _find_obstacle(summary: Summary, keys: DifferingKeys) -> UntrackedCause | None:
    if summary.count_only or not summary.keys:
        return "no_keys"
    if keys.is_protected:
        return "protected"
    if keys.is_too_many:
        return "too_many"
    return None if len(keys.read()) == summary.differing_rows else "no_keys"


def _compare_keys(
    record: TryRecord, hashes: Hashes, entry: IndexEntry, folder: FilePath
) -> KeyChanges | UntrackedCause:
    try:
        earlier = read_record(folder, entry.try_id)
    except DataError:  # this run must still be recorded, or every later one would come back to the same file
        earlier = None
    if earlier is None:
        return "earlier_keys_missing"
    if earlier.keys == "protected":
        return "protected"
    if earlier.key_digest != record.key_digest:
        return "other_keys"
    earlier_hashes = _read_hashes(folder / KEYS)
    if earlier_hashes is None:
        return "earlier_keys_missing"
    persisting = len(np.intersect1d(hashes, earlier_hashes, assume_unique=True))
    return KeyChanges(
        since_run_id=entry.run_id,
        new=len(hashes) - persisting,
        persisting=persisting,
        healed=len(earlier_hashes) - persisting,
        same_sources=record.source_digest is not None and earlier.source_digest == record.source_digest,
    )


def _read_hashes(file: FilePath) -> Hashes | None:
    """Read the stored hashes, or return None if they have expired or are plainly damaged."""
    if not file.exists() or len(data := file.read_bytes()) % _HASH.itemsize:
        return None
    hashes = np.frombuffer(data, _HASH)
    return hashes if (hashes[:-1] < hashes[1:]).all() else None


def _hash_keys(texts: pa.ChunkedArray) -> Hashes:
    """Hash the distinct keys. The result is stored, so the function must never change within a format."""
    plain = pc.replace_substring_regex(texts, _QUOTED_NUMBER, r"\1").cast(pa.binary())
    digests = b"".join(hashlib.blake2b(key, digest_size=_HASH.itemsize).digest() for key in plain.to_pylist())
    return np.unique(np.frombuffer(digests, _HASH))


def _digest_sources(summary: Summary) -> str | None:
    """Return None if the summary hides a literal, such as a date in a query, which may differ from run to run."""
    sources = [[getattr(summary, side), summary.job.get(side)] for side in SIDES]
    return None if HIDDEN in json.dumps(sources) else _digest(sources)


def _digest(settings: object) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]
