"""DIL's two password ciphers, both written `ENC(<base64 of salt and ciphertext>)`."""

from collections.abc import Callable
from hashlib import md5

import pyarrow as pa
import pyarrow.compute as pc
from cryptography.hazmat.decrepit.ciphers.algorithms import TripleDES
from cryptography.hazmat.primitives.ciphers import Cipher, modes

from airflow_provider_megadiff.crypto import cipher
from airflow_provider_megadiff.crypto.keyring import Keyring
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.values import arrays

CIPHERTEXT = rf"ENC\({cipher.BASE64}\)"
_BLOCK = 8
_ROUNDS = 1000

_Derivation = Callable[[bytes, bytes], tuple[bytes, bytes]]
"""Derives a Triple DES key and an IV from a password and a salt."""


def md5_and_des(password: bytes, salt: bytes) -> tuple[bytes, bytes]:
    """Derive a key and an IV as Java's PBEWithMD5AndDES does."""
    digest = password + salt
    for _ in range(_ROUNDS):
        digest = md5(digest).digest()
    return digest[:8] * 3, digest[8:]  # Triple DES with the same key three times is DES


def md5_and_triple_des(password: bytes, salt: bytes) -> tuple[bytes, bytes]:
    """Derive a key and an IV as Java's PBEWithMD5AndTripleDES does."""
    first, second = salt[:4], salt[4:]
    derived = b""
    for digest in (first[::-1] if first == second else first, second):
        for _ in range(_ROUNDS):
            digest = md5(digest + password).digest()
        derived += digest
    return derived[:24], derived[24:]


class Jasypt:
    """Password-based encryption that Jasypt can read. It is not authenticated."""

    def __init__(self, derive: _Derivation, keyring: Keyring) -> None:
        if not keyring.passwords:
            raise JobError(
                f"{keyring.label} holds no password for the ENC(...) ciphers. Use a file whose first line is the "
                "password, or list it in the keyring's 'passwords'."
            )
        self._derive = derive
        self._passwords = [password.encode() for password in keyring.passwords]

    def encrypt(self, texts: pa.Array) -> pa.Array:
        """Encrypt each text with the first password and a new random salt."""
        encrypted = (
            salt + self._make_cbc(self._passwords[0], salt).encryptor().update(cipher.pad(text, _BLOCK))
            for salt, text in zip(cipher.random_blocks(len(texts), _BLOCK), cipher.as_bytes(texts), strict=True)
        )
        return arrays.concat("ENC(", cipher.to_base64(encrypted), ")")

    def decrypt(self, ciphertexts: pa.Array) -> pa.Array:
        """Try every password on each value. A value that none decrypts gives null."""
        well_formed = arrays.matching(ciphertexts, CIPHERTEXT)
        bodies = cipher.from_base64(pc.utf8_slice_codeunits(arrays.select(ciphertexts, well_formed), 4, -1))
        attempts = [
            cipher.as_strings([self._decrypt_one(password, body) for body in bodies]) for password in self._passwords
        ]
        # Nothing is authenticated, so a wrong password sometimes seems to work. Prefer the one that works most.
        return arrays.spread(pc.coalesce(*sorted(attempts, key=lambda texts: texts.null_count)), well_formed)

    def _decrypt_one(self, password: bytes, body: bytes) -> bytes | None:
        if len(body) <= _BLOCK or len(body) % _BLOCK:
            return None
        return cipher.unpad(self._make_cbc(password, body[:_BLOCK]).decryptor().update(body[_BLOCK:]), _BLOCK)

    def _make_cbc(self, password: bytes, salt: bytes) -> Cipher[modes.CBC]:
        key, iv = self._derive(password, salt)
        return Cipher(TripleDES(key), modes.CBC(iv))
