"""The files that a repair leaves in its folder: the plan, the script and the undo files."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from airflow_provider_megadiff.crypto.aes_gcm import AesGcm
from airflow_provider_megadiff.crypto.keyring import Keyring
from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.jobs.repair.plan import RepairPlan
from airflow_provider_megadiff.local_files import replace_file
from airflow_provider_megadiff.stores.repair import Change, RepairTarget

FORMAT = 1
PLAN, SCRIPT, COMPARISON = "plan.json", "repair.sql", "comparison"


def describe_target(target: RepairTarget) -> dict[str, Any]:
    """Return what tells a table from every other."""
    return {"table": target.name, **target.origin.model_dump(exclude_none=True, exclude={"snapshot"})}


def save_plan(folder: FilePath, target: RepairTarget, plan: RepairPlan, *, protected: bool) -> None:
    """Save the plan for a person to review. If a field is `protected`, it has no values and there is no script."""
    changes = []
    for row, change in zip(plan.list_changed_rows(), plan.changes, strict=True):
        entry = asdict(row)
        changes.append(entry if protected else entry | {"before": change.before, "after": change.after})
    content = {"format": FORMAT, "target": describe_target(target), "changes": changes}
    _save_json(folder / PLAN, content | {"skipped": list(map(asdict, plan.skipped))})
    script = None if protected else target.write_script(plan.changes)
    if script is not None:
        _save(folder / SCRIPT, script.encode())


@dataclass(frozen=True)
class UndoFile:
    """The changes that a repair made, with the rows as they were before."""

    path: FilePath

    @classmethod
    def create_in(cls, folder: FilePath) -> "UndoFile":
        """Name a new file, which sorts after those of earlier runs."""
        return cls(folder / f"undo-{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}-{secrets.token_hex(3)}.json")

    def save(self, target: RepairTarget, changes: Sequence[Change], keyring: Keyring | None) -> None:
        """Write the file. With a keyring, the changes are encrypted."""
        body: dict[str, Any] = {"changes": list(map(asdict, changes))}
        if keyring:
            body = {"encrypted_changes": AesGcm(keyring).encrypt(pa.array([json.dumps(body["changes"])]))[0].as_py()}
        _save_json(self.path, {"format": FORMAT, "target": describe_target(target), **body})

    def load(self, keyring: Keyring | None) -> "SavedChanges":
        """Read the file, and decrypt it if need be."""
        if not self.path.exists():
            raise JobError(f"There is no undo file at {self.path}. Name one of the undo-*.json files in 'out'.")
        try:
            data = self.path.read_bytes()
            if msgspec.json.decode(data, type=_Versioned).format > FORMAT:
                raise DataError(f"{self.path} has a newer format. Upgrade airflow-provider-megadiff.")
            saved = msgspec.json.decode(data, type=SavedChanges)
            if saved.encrypted_changes is not None:
                saved.changes = msgspec.json.decode(self._decrypt(saved.encrypted_changes, keyring), type=list[Change])
        except msgspec.DecodeError:
            raise DataError(f"{self.path} is damaged, or is not an undo file. Name an undo-*.json file.") from None
        if not all(change.key for change in saved.changes):
            raise DataError(f"{self.path} is damaged: a change has no key. Restore the file.")
        return saved

    def _decrypt(self, ciphertext: str, keyring: Keyring | None) -> str:
        if keyring is None:
            raise JobError(f"{self.path} is encrypted. Give the job the 'keyring' that the repair had.")
        return AesGcm(keyring).decrypt(pa.array([ciphertext]))[0].as_py() or ""


class _Versioned(msgspec.Struct):
    format: int


class SavedChanges(_Versioned, forbid_unknown_fields=True):
    """The content of an undo file."""

    target: dict[str, Any]
    changes: list[Change] = []
    encrypted_changes: str | None = None


def _save_json(file: FilePath, content: dict[str, Any]) -> None:
    _save(file, f"{json.dumps(content, indent=1, ensure_ascii=False)}\n".encode())


def _save(file: FilePath, content: bytes) -> None:
    """Replace a file in one step. On a disk only its owner can read it, and it survives a crash once this returns."""
    if not file.is_local:
        file.write_bytes(content)
        return
    path = Path(file.path)
    with file.translate_errors("write"):
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, content)
