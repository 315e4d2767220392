"""The keys of a job, from a keyring file, a Gobblin keystore or a DIL password file."""

import base64
import fcntl
import json
import os
import re
import secrets
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.access import KeyringAccess, Resolver, access
from airflow_provider_megadiff.spec.base import is_url
from airflow_provider_megadiff.spec.keyring import KeyringRef

FORMAT = 1
KEY_ID = r"[0-9A-Za-z_-]{1,32}"
_MAX_CHARACTERS = 2**22
_OPENS_AS_JSON = re.compile(r'\s*\{\s*(?:["}]|$)')  # true of a cut-off keyring too, which must not pass for a password


@dataclass(frozen=True)
class Keyring:
    """Keys for any of the codecs. Picklable, so that it can reach executors."""

    label: str
    active: str | None = None
    keys: dict[str, bytes] = field(default_factory=dict, repr=False)
    """For aes_gcm, which encrypts with the active one."""
    keystore: dict[int, bytes] = field(default_factory=dict, repr=False)
    """For aes_rotating."""
    passwords: tuple[str, ...] = field(default=(), repr=False)
    """For the ENC(...) ciphers, which encrypt with the first."""


def load_keyring(ref: KeyringRef, resolve: Resolver) -> Keyring:
    if ref.path is None:
        content = access(resolve, str(ref.conn_id), KeyringAccess).content
        return parse_keyring(content, f"connection {ref.conn_id!r}")
    text = _read(ref.path)
    keyring = parse_keyring(text, ref.path)
    if _OPENS_AS_JSON.match(text):
        return keyring
    # Gobblin keeps earlier passwords beside the current one.
    earlier = takewhile(os.path.exists, (f"{ref.path}.{number}" for number in count(1)))
    return replace(keyring, passwords=(*keyring.passwords, *(_password(_read(file), file) for file in earlier)))


def parse_keyring(text: str, label: str) -> Keyring:
    if not _OPENS_AS_JSON.match(text):
        return Keyring(label, passwords=(_password(text, label),))
    content = _json(text, label)
    if "format" not in content:
        return Keyring(label, keystore=_keystore(content))
    if content["format"] != FORMAT:
        raise JobError(f"{label}: this megadiff reads keyrings of format {FORMAT} only. Upgrade megadiff.")
    try:
        keys = {name: base64.b64decode(key, validate=True) for name, key in content["keys"].items()}
        keystore, passwords = _keystore(content.get("keystore", {})), content.get("passwords", [])
        sound = content["active"] in keys and all(re.fullmatch(KEY_ID, name) and len(keys[name]) == 32 for name in keys)
        if sound and isinstance(passwords, list):
            return Keyring(label, content["active"], keys, keystore, tuple(_password(one, label) for one in passwords))
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    raise _damaged(label, "'keys' must hold keys of 32 bytes in base64, and 'active' must name one of them")


def keygen(file: str | os.PathLike[str]) -> str:
    """Create a keyring file, or add a new active key to one. Gives the id of the new key."""
    label = os.fspath(file)
    path = Path(_local(label)).expanduser().resolve()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            # The lock is on the folder, since the file is replaced. Without it, two runs could lose one's key.
            folder = os.open(path.parent, os.O_RDONLY)
            stack.callback(os.close, folder)
            fcntl.flock(folder, fcntl.LOCK_EX)
            content = _existing(path, label)
            key_id = next(name for name in iter(lambda: secrets.token_hex(4), None) if name not in content["keys"])
            content["keys"][key_id] = base64.b64encode(secrets.token_bytes(32)).decode()
            _replace(path, json.dumps(content | {"active": key_id}, indent=2) + "\n")
            os.fsync(folder)
    except OSError as error:
        raise JobError(f"{label}: cannot write the keyring: {error.strerror}.") from None
    return key_id


def _existing(path: Path, label: str) -> dict[str, Any]:
    text = _read(str(path)) if path.exists() else ""
    if not text.strip():
        return {"format": FORMAT, "active": None, "keys": {}}
    if not _OPENS_AS_JSON.match(text) or parse_keyring(text, label).active is None:
        raise JobError(f"{label} exists, and is not a megadiff keyring. It is left as it is: name another file.")
    return _json(text, label)


def _replace(path: Path, text: str) -> None:
    handle, draft = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)  # with mode 0600
    try:
        with open(handle, "w", encoding="utf-8") as stream:
            with suppress(FileNotFoundError, PermissionError):  # root must not lock the file's owner out
                os.fchown(handle, path.stat().st_uid, path.stat().st_gid)
            stream.write(text)
            stream.flush()
            os.fsync(handle)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _local(file: str) -> str:
    if is_url(file) or "\0" in file:
        raise JobError("A keyring's 'path' must be a local file. For keys that are kept elsewhere, use 'conn_id'.")
    return file


def _read(file: str) -> str:
    try:
        with open(_local(file), encoding="utf-8-sig") as stream:
            text = stream.read(_MAX_CHARACTERS + 1)
    except FileNotFoundError:
        raise JobError(f"{file}: there is no such key file. Mend the path, or make one with megadiff keygen.") from None
    except OSError as error:
        raise JobError(f"{file}: cannot read the key file: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise JobError(f"{file}: a key file is UTF-8 text, and this is not. JCEKS keystores are not read.") from None
    if len(text) > _MAX_CHARACTERS:
        raise JobError(f"{file} is too large to be a key file. Mend the path.")
    return text


def _json(text: str, label: str) -> dict[str, Any]:
    def unique(members: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(dict(members)) < len(members):
            raise _damaged(label, "it holds a name twice")
        return dict(members)

    try:
        content: dict[str, Any] = json.loads(text, object_pairs_hook=unique)
    except (ValueError, RecursionError):
        raise _damaged(label, "it is not valid JSON") from None
    return content


def _keystore(entries: dict[str, Any]) -> dict[int, bytes]:
    """As Gobblin does, skip what is not a numbered key of 16 bytes. Hex and base64 differ in their length."""
    numbered = {int(name): str(key) for name, key in entries.items() if re.fullmatch(r"0{0,9}[0-9]{1,4}", name)}
    return {
        number: bytes.fromhex(key) if len(key) == 32 else base64.b64decode(key)
        for number, key in numbered.items()
        if re.fullmatch(r"[0-9a-fA-F]{32}|[0-9A-Za-z+/]{22}==", key)
    }


def _password(text: str, label: str) -> str:
    line = text.partition("\n")[0].removesuffix("\r")
    if not re.fullmatch("[ -~]+", line):
        raise JobError(f"{label} holds no key: neither a keyring, a JSON keystore, nor a password of printable ASCII.")
    return line


def _damaged(label: str, cause: str) -> JobError:
    return JobError(f"{label}: the keyring is damaged: {cause}. Restore it from a backup.")
