"""Load keys from a keyring file, a Gobblin keystore or a DIL password file, and generate new ones."""

import base64
import fcntl
import json
import os
import re
import secrets
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.local_files import replace_file
from airflow_provider_megadiff.spec.access import KeyringAccess, Resolver, access
from airflow_provider_megadiff.spec.base import is_url
from airflow_provider_megadiff.spec.steps import KeyringRef

FORMAT = 1
KEY_ID = r"[0-9A-Za-z_-]{1,32}"
_MAX_CHARACTERS = 2**22
_STARTS_AS_JSON = re.compile(r'\s*\{\s*(?:["}]|$)')  # also matches a truncated keyring, which is not a password


@dataclass(frozen=True)
class Keyring:
    """The keys for all the codecs. It can be pickled, so that it reaches Spark's executors."""

    label: str
    """The keyring's name in messages."""
    active: str | None = None
    keys: dict[str, bytes] = field(default_factory=dict, repr=False)
    """For aes_gcm, which encrypts with the active one."""
    keystore: dict[int, bytes] = field(default_factory=dict, repr=False)
    """For aes_rotating."""
    passwords: tuple[str, ...] = field(default=(), repr=False)
    """For the ENC(...) ciphers, which encrypt with the first."""


def load_keyring(ref: KeyringRef, resolve: Resolver) -> Keyring:
    """Read a keyring from its file or connection. Raise `JobError` if it is missing or damaged."""
    if ref.path is None:
        content = access(resolve, str(ref.conn_id), KeyringAccess).content
        return parse_keyring(content, f"connection {ref.conn_id!r}")
    text = _read_key_file(ref.path)
    keyring = parse_keyring(text, ref.path)
    if _STARTS_AS_JSON.match(text):
        return keyring
    # Gobblin keeps earlier passwords beside the current one.
    earlier = takewhile(os.path.exists, (f"{ref.path}.{number}" for number in count(1)))
    return replace(
        keyring, passwords=(*keyring.passwords, *(_parse_password(_read_key_file(file), file) for file in earlier))
    )


def parse_keyring(text: str, label: str) -> Keyring:
    """Parse a megadiff keyring, a JSON keystore or a password file. Messages name it by `label`."""
    if not _STARTS_AS_JSON.match(text):
        return Keyring(label, passwords=(_parse_password(text, label),))
    content = _parse_json(text, label)
    if "format" not in content:
        return Keyring(label, keystore=_parse_keystore(content))
    if content["format"] != FORMAT:
        raise JobError(f"{label}: this megadiff reads keyrings of format {FORMAT} only. Upgrade megadiff.")
    try:
        keys = {name: base64.b64decode(key, validate=True) for name, key in content["keys"].items()}
        keystore, passwords = _parse_keystore(content.get("keystore", {})), content.get("passwords", [])
        is_valid = content["active"] in keys and all(
            re.fullmatch(KEY_ID, name) and len(keys[name]) == 32 for name in keys
        )
        if is_valid and isinstance(passwords, list):
            return Keyring(
                label,
                content["active"],
                keys,
                keystore,
                tuple(_parse_password(password, label) for password in passwords),
            )
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    raise _damage_error(label, "'keys' must hold keys of 32 bytes in base64, and 'active' must name one of them")


def keygen(file: str | os.PathLike[str]) -> str:
    """Create a keyring file, or add a new active key to an existing one.

    Args:
        file: The path of a local file. Older keys stay in it, so that older data can still be decrypted.

    Returns:
        The id of the new key.

    Raises:
        JobError: The file cannot be written, or it exists and is not a megadiff keyring.
    """
    label = os.fspath(file)
    path = Path(_require_local(label)).expanduser().resolve()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            # The lock is on the folder, since the file is replaced. Without it, one of two runs could lose its key.
            folder = os.open(path.parent, os.O_RDONLY)
            stack.callback(os.close, folder)
            fcntl.flock(folder, fcntl.LOCK_EX)
            content = _read_existing(path, label)
            key_id = next(name for name in iter(lambda: secrets.token_hex(4), None) if name not in content["keys"])
            content["keys"][key_id] = base64.b64encode(secrets.token_bytes(32)).decode()
            text = json.dumps(content | {"active": key_id}, indent=2)
            replace_file(path, f"{text}\n".encode(), keep_owner=True)
    except OSError as error:
        raise JobError(f"{label}: cannot write the keyring: {error.strerror}.") from None
    return key_id


def _read_existing(path: Path, label: str) -> dict[str, Any]:
    text = _read_key_file(str(path)) if path.exists() else ""
    if not text.strip():
        return {"format": FORMAT, "active": None, "keys": {}}
    if not _STARTS_AS_JSON.match(text) or parse_keyring(text, label).active is None:
        raise JobError(f"{label} exists, and is not a megadiff keyring. It is left as it is: name another file.")
    return _parse_json(text, label)


def _require_local(file: str) -> str:
    if is_url(file) or "\0" in file:
        raise JobError("A keyring's 'path' must be a local file. For keys that are kept elsewhere, use 'conn_id'.")
    return file


def _read_key_file(file: str) -> str:
    try:
        with open(_require_local(file), encoding="utf-8-sig") as stream:
            text = stream.read(_MAX_CHARACTERS + 1)
    except FileNotFoundError:
        raise JobError(f"{file}: there is no such key file. Fix the path, or make one with megadiff keygen.") from None
    except OSError as error:
        raise JobError(f"{file}: cannot read the key file: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise JobError(f"{file}: a key file is UTF-8 text, and this is not. JCEKS keystores are not read.") from None
    if len(text) > _MAX_CHARACTERS:
        raise JobError(f"{file} is too large to be a key file. Fix the path.")
    return text


def _parse_json(text: str, label: str) -> dict[str, Any]:
    def refuse_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(dict(members)) < len(members):
            raise _damage_error(label, "it holds a name twice")
        return dict(members)

    try:
        content: dict[str, Any] = json.loads(text, object_pairs_hook=refuse_repeats)
    except (ValueError, RecursionError):
        raise _damage_error(label, "it is not valid JSON") from None
    return content


def _parse_keystore(entries: dict[str, Any]) -> dict[int, bytes]:
    """Parse the numbered keys of 16 bytes, and skip other entries as Gobblin does.

    The length of a key tells hex from base64.
    """
    numbered = {int(name): str(key) for name, key in entries.items() if re.fullmatch(r"0{0,9}[0-9]{1,4}", name)}
    return {
        number: bytes.fromhex(key) if len(key) == 32 else base64.b64decode(key)
        for number, key in numbered.items()
        if re.fullmatch(r"[0-9a-fA-F]{32}|[0-9A-Za-z+/]{22}==", key)
    }


def _parse_password(text: str, label: str) -> str:
    line = text.partition("\n")[0].removesuffix("\r")
    if not re.fullmatch("[ -~]+", line):
        raise JobError(f"{label} holds no key: neither a keyring, a JSON keystore, nor a password of printable ASCII.")
    return line


def _damage_error(label: str, cause: str) -> JobError:
    return JobError(f"{label}: the keyring is damaged: {cause}. Restore it from a backup.")
