"""The interface of a cipher, and the base64 and padding that the codecs share."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from os import urandom
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.values import arrays

BASE64 = r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/][AQgw]==|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048]=)?"
"""Matches padded base64 whose spare bits are zero, so that no two texts stand for the same bytes."""
_PADDING = ord("=")


class Cipher(Protocol):
    """A codec with its keys. Both methods take string arrays without nulls, and return string arrays."""

    def encrypt(self, texts: pa.Array) -> pa.Array:
        """Encrypt each text."""

    def decrypt(self, ciphertexts: pa.Array) -> pa.Array:
        """Decrypt each value, or give null if that fails. Raise `JobError` if the keyring lacks its key."""


def as_bytes(strings: pa.Array) -> list[bytes]:
    """Return the UTF-8 bytes of each string."""
    values: list[bytes] = strings.view(pa.binary()).to_numpy(zero_copy_only=False).tolist()
    return values


def as_strings(values: Sequence[bytes | None]) -> pa.Array:
    """Decode bytes as strings. Bytes that are not UTF-8, the usual result of a wrong key, give null."""
    try:
        return pa.array(values, pa.binary()).cast(pa.string())
    except pa.ArrowInvalid:
        return pa.array(map(_decode_utf8, values), pa.string())


def _decode_utf8(value: bytes | None) -> str | None:
    try:
        return None if value is None else value.decode()
    except UnicodeDecodeError:
        return None


def to_base64(values: Iterable[bytes]) -> pa.Array:
    """Encode each value as base64.

    Each is first filled with zeros to a multiple of three bytes, so that one call encodes them all.
    """
    binary = pa.array(list(values), pa.binary())
    spare = -pc.binary_length(binary).to_numpy() % 3
    filled = pc.binary_join_element_wise(binary, pa.array([b"", b"\0", b"\0\0"]).take(spare), b"")
    data, offsets = arrays.text_bytes(filled)
    encoded, offsets = np.frombuffer(bytearray(b64encode(data.data)), np.uint8), offsets // 3 * 4
    for back in (1, 2):
        encoded[offsets[1:][spare >= back] - back] = _PADDING
    return arrays.from_bytes(encoded, offsets)


def from_base64(strings: pa.Array) -> list[bytes]:
    """Decode strings that match `BASE64`.

    Their padding is first replaced with zeros, so that one call decodes them all.
    """
    data, offsets = arrays.text_bytes(strings)
    decoded = np.frombuffer(b64decode(data.tobytes().replace(b"=", b"A")), np.uint8)
    spare = np.diff(np.searchsorted(np.flatnonzero(data == _PADDING), offsets))
    offsets = offsets // 4 * 3
    return as_bytes(arrays.slices(decoded, offsets[:-1], offsets[1:] - spare))


def random_blocks(count: int, size: int) -> list[bytes]:
    """Return `count` blocks of `size` cryptographically random bytes."""
    blocks: list[bytes] = np.frombuffer(urandom(count * size), f"V{size}").tolist()
    return blocks


def pad(data: bytes, block: int) -> bytes:
    """Add PKCS#7 padding."""
    missing = block - len(data) % block
    return data + bytes([missing]) * missing


def unpad(data: bytes, block: int) -> bytes | None:
    """Remove PKCS#7 padding. Return None if the padding is wrong."""
    text = data[: -data[-1]]
    return text if pad(text, block) == data else None
