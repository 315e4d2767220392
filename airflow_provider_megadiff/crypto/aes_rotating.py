"""Gobblin's codec: AES-128-CBC, written `<key id, 4 digits>024<base64 of the IV><base64 of the ciphertext>`.

All the values under one key go through CBC as a single stream, which is several times quicker than a context each.
A random block before each value enciphers to that value's IV, so the result is what separate contexts would give.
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
_FORM = rf"[0-9]{{4}}024[A-Za-z0-9+/]{{21}}[AQgw]=={cipher.BASE64}"


class AesRotating:
    def __init__(self, keyring: Keyring) -> None:
        if not keyring.keystore:
            raise JobError(
                f"{keyring.label} holds no key for aes_rotating. That needs a JSON keystore: ids from 0 to 9999, "
                "each with a key of 16 bytes in hex or base64."
            )
        self._keyring = keyring

    def encrypt(self, texts: pa.Array) -> pa.Array:
        key_ids = np.random.default_rng().choice(list(self._keyring.keystore), len(texts))
        return _by_key(texts, key_ids, self._seal)

    def decrypt(self, ciphertexts: pa.Array) -> pa.Array:
        formed = arrays.matching(ciphertexts, _FORM)
        ciphertexts = arrays.select(ciphertexts, formed)
        key_ids = pc.utf8_slice_codeunits(ciphertexts, 0, 4).cast(pa.int16()).to_numpy()
        return arrays.spread(_by_key(ciphertexts, key_ids, self._open), formed)

    def _seal(self, key_id: int, texts: pa.Array) -> pa.Array:
        starts = cipher.random_blocks(len(texts), _BLOCK)
        pieces = [start + cipher.pad(text, _BLOCK) for start, text in zip(starts, cipher.as_bytes(texts), strict=True)]
        sealed = _streamed(self._cbc(key_id).encryptor(), pieces)
        ivs, bodies = (piece[:_BLOCK] for piece in sealed), (piece[_BLOCK:] for piece in sealed)
        return arrays.concat(f"{key_id:04}024", cipher.to_base64(ivs), cipher.to_base64(bodies))

    def _open(self, key_id: int, ciphertexts: pa.Array) -> pa.Array:
        ivs = cipher.from_base64(pc.utf8_slice_codeunits(ciphertexts, 7, 31))
        bodies = cipher.from_base64(pc.utf8_slice_codeunits(ciphertexts, 31))
        pieces = [iv + body if body and not len(body) % _BLOCK else b"" for iv, body in zip(ivs, bodies, strict=True)]
        opened = _streamed(self._cbc(key_id).decryptor(), pieces)
        return cipher.as_strings([cipher.unpad(piece[_BLOCK:], _BLOCK) if piece else None for piece in opened])

    def _cbc(self, key_id: int) -> Cipher[modes.CBC]:
        if key_id not in self._keyring.keystore:
            raise JobError(
                f"{self._keyring.label} lacks the key {key_id:04}. Use the keystore that encrypted the data."
            )
        return Cipher(algorithms.AES(self._keyring.keystore[key_id]), modes.CBC(bytes(_BLOCK)))


def _by_key(strings: pa.Array, key_ids: Indices, change: Callable[[int, pa.Array], pa.Array]) -> pa.Array:
    return arrays.update_all(strings, ((key_ids == one, partial(change, one)) for one in np.unique(key_ids).tolist()))


def _streamed(context: CipherContext, pieces: list[bytes]) -> list[bytes]:
    stream = context.update(b"".join(pieces))
    return [stream[start:end] for start, end in pairwise(accumulate(map(len, pieces), initial=0))]
