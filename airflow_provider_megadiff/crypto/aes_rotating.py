"""Gobblin's codec: AES-128-CBC, written `<key id, 4 digits>024<base64 of the IV><base64 of the ciphertext>`.

All the values under one key go through CBC as a single stream, which is several times faster than a context for each.
A random block before each value encrypts to that value's IV, so the result is what separate contexts would give.
"""

from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes

from airflow_provider_megadiff.crypto import cipher
from airflow_provider_megadiff.crypto.keyring import Keyring
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Indices

_BLOCK = 16
CIPHERTEXT = rf"[0-9]{{4}}024[A-Za-z0-9+/]{{21}}[AQgw]=={cipher.BASE64}"


class AesRotating:
    """Encryption under the numbered keys of a Gobblin keystore. It is not authenticated."""

    def __init__(self, keyring: Keyring) -> None:
        if not keyring.keystore:
            raise JobError(
                f"{keyring.label} holds no key for aes_rotating. That needs a JSON keystore: ids from 0 to 9999, "
                "each with a key of 16 bytes in hex or base64."
            )
        self._keyring = keyring

    def encrypt(self, texts: pa.Array) -> pa.Array:
        """Encrypt each text with a key chosen at random."""
        key_ids = np.random.default_rng().choice(list(self._keyring.keystore), len(texts))
        return _apply_by_key(texts, key_ids, self._encrypt_with_key)

    def decrypt(self, ciphertexts: pa.Array) -> pa.Array:
        """Decrypt each value with the key that it names. A malformed value or bad padding gives null."""
        well_formed = arrays.matching(ciphertexts, CIPHERTEXT)
        ciphertexts = arrays.select(ciphertexts, well_formed)
        key_ids = pc.utf8_slice_codeunits(ciphertexts, 0, 4).cast(pa.int16()).to_numpy()
        return arrays.spread(_apply_by_key(ciphertexts, key_ids, self._decrypt_with_key), well_formed)

    def _encrypt_with_key(self, key_id: int, texts: pa.Array) -> pa.Array:
        starts = cipher.random_blocks(len(texts), _BLOCK)
        pieces = [start + cipher.pad(text, _BLOCK) for start, text in zip(starts, cipher.as_bytes(texts), strict=True)]
        encrypted = _run_as_stream(self._make_cbc(key_id).encryptor(), pieces)
        ivs, bodies = (piece[:_BLOCK] for piece in encrypted), (piece[_BLOCK:] for piece in encrypted)
        return arrays.concat(f"{key_id:04}024", cipher.to_base64(ivs), cipher.to_base64(bodies))

    def _decrypt_with_key(self, key_id: int, ciphertexts: pa.Array) -> pa.Array:
        ivs = cipher.from_base64(pc.utf8_slice_codeunits(ciphertexts, 7, 31))
        bodies = cipher.from_base64(pc.utf8_slice_codeunits(ciphertexts, 31))
        pieces = [iv + body if body and not len(body) % _BLOCK else b"" for iv, body in zip(ivs, bodies, strict=True)]
        decrypted = _run_as_stream(self._make_cbc(key_id).decryptor(), pieces)
        return cipher.as_strings([cipher.unpad(piece[_BLOCK:], _BLOCK) if piece else None for piece in decrypted])

    def _make_cbc(self, key_id: int) -> Cipher[modes.CBC]:
        if key_id not in self._keyring.keystore:
            raise JobError(
                f"{self._keyring.label} lacks the key {key_id:04}. Use the keystore that encrypted the data."
            )
        return Cipher(algorithms.AES(self._keyring.keystore[key_id]), modes.CBC(bytes(_BLOCK)))


def _apply_by_key(strings: pa.Array, key_ids: Indices, change: Callable[[int, pa.Array], pa.Array]) -> pa.Array:
    return arrays.update_all(
        strings, ((key_ids == key_id, partial(change, key_id)) for key_id in np.unique(key_ids).tolist())
    )


def _run_as_stream(context: CipherContext, pieces: list[bytes]) -> list[bytes]:
    """Pass all the pieces through the cipher in one call, and split the result at the same lengths."""
    stream = context.update(b"".join(pieces))
    return [stream[start:end] for start, end in pairwise(accumulate(map(len, pieces), initial=0))]
