"""Keyed hashes of values: the same value gives the same hash, and only a holder of the key can test a guess.

A hash reads `mh1:KEY_ID:DIGEST`. docs/steps.md defines it.
"""

import hmac
import re
from dataclasses import dataclass, field
from typing import Self

import pyarrow as pa

from airflow_provider_megadiff.crypto.keyring import Keyring
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json import marks

_FORMAT = "mh1"
_PURPOSE = b"megadiff hash 1"


def is_hash(value: object) -> bool:
    """Tell whether a value has the form of a hash."""
    return isinstance(value, str) and re.fullmatch(f"{_FORMAT}:[^:]+:[0-9a-f]{{64}}", value) is not None


@dataclass(frozen=True)
class Hasher:
    """Hashes with one key of a keyring. Picklable."""

    key_id: str
    secret: bytes = field(repr=False)
    """Derived from the keyring's key, which is therefore never used for both hashing and encryption."""

    @classmethod
    def of(cls, keyring: Keyring, key_id: str | None) -> Self:
        """Use the named key, or else the keyring's first, which stays the same when a new key is added."""
        if not keyring.keys:
            raise JobError(f"{keyring.label} holds no key for hashing. Make a keyring with megadiff keygen.")
        key_id = next(iter(keyring.keys)) if key_id is None else key_id
        if key_id not in keyring.keys:
            raise JobError(f"{keyring.label} has no key with the id in 'key'. Its ids are {', '.join(keyring.keys)}.")
        return cls(key_id, hmac.digest(keyring.keys[key_id], _PURPOSE, "sha256"))

    def hash(self, texts: pa.Array) -> pa.Array:
        """Hash canonical text, and return the canonical text of the hashes.

        Bytes keep their mark, and so differ from their base64 string. Marks inside a list or map do not count.
        """
        values = marks.unmark_inner_bytes(marks.unmark_sets(texts)).view(pa.binary())
        digests = arrays.each(values, lambda value: hmac.digest(self.secret, value, "sha256").hex())
        return arrays.concat(f'"{_FORMAT}:{self.key_id}:', digests, '"')
