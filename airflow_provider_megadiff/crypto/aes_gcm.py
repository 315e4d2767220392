"""The default codec: AES-256-GCM, written `md1:<key id>:<base64 of nonce, ciphertext and tag>`."""

from functools import partial
from itertools import repeat
from operator import add

import pyarrow as pa
import pyarrow.compute as pc
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from airflow_provider_megadiff.crypto.cipher import BASE64, as_bytes, as_strings, from_base64, random_blocks, to_base64
from airflow_provider_megadiff.crypto.keyring import KEY_ID, Keyring
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.values import arrays

CIPHERTEXT = f"md1:{KEY_ID}:{BASE64}"
_NONCE = 12


class AesGcm:
    """Authenticated encryption under the keyring's active key. Any key of the keyring can decrypt."""

    def __init__(self, keyring: Keyring) -> None:
        if keyring.active is None:
            raise JobError(
                f"{keyring.label} holds no key for aes_gcm. Make one with megadiff keygen, or name another 'codec'."
            )
        self._keyring, self._active = keyring, keyring.active

    def encrypt(self, texts: pa.Array) -> pa.Array:
        """Encrypt each text with a new random nonce."""
        nonces = random_blocks(len(texts), _NONCE)
        encrypted = map(AESGCM(self._keyring.keys[self._active]).encrypt, nonces, as_bytes(texts), repeat(None))
        return arrays.concat(f"md1:{self._active}:", to_base64(map(add, nonces, encrypted)))

    def decrypt(self, ciphertexts: pa.Array) -> pa.Array:
        """Decrypt each value with the key that it names. A malformed or altered value gives null."""
        well_formed = arrays.matching(ciphertexts, CIPHERTEXT)
        pieces = pc.split_pattern(arrays.select(ciphertexts, well_formed), ":")
        key_ids, bodies = pc.list_element(pieces, 1), pc.list_element(pieces, 2)
        by_key = (
            (arrays.to_flags(pc.equal(key_ids, key_id)), partial(self._decrypt_with_key, key_id))
            for key_id in pc.unique(key_ids).to_pylist()
        )
        return arrays.spread(arrays.update_all(bodies, by_key), well_formed)

    def _decrypt_with_key(self, key_id: str, bodies: pa.Array) -> pa.Array:
        if key_id not in self._keyring.keys:
            raise JobError(f"{self._keyring.label} lacks the key {key_id!r}. Use the keyring that encrypted the data.")
        decrypt = AESGCM(self._keyring.keys[key_id]).decrypt
        texts: list[bytes | None] = []
        for body in from_base64(bodies):
            try:
                texts.append(decrypt(body[:_NONCE], body[_NONCE:], None))
            except (InvalidTag, ValueError):
                texts.append(None)
        return as_strings(texts)
