"""Look up codecs by name."""

import logging
from collections.abc import Callable
from functools import partial

from airflow_provider_megadiff.crypto import aes_gcm, aes_rotating, jasypt
from airflow_provider_megadiff.crypto.aes_gcm import AesGcm
from airflow_provider_megadiff.crypto.aes_rotating import AesRotating
from airflow_provider_megadiff.crypto.cipher import Cipher
from airflow_provider_megadiff.crypto.jasypt import Jasypt, md5_and_des, md5_and_triple_des
from airflow_provider_megadiff.crypto.keyring import Keyring
from airflow_provider_megadiff.errors import JobError

_log = logging.getLogger(__name__)

CIPHERTEXT = f"{aes_gcm.CIPHERTEXT}|{aes_rotating.CIPHERTEXT}|{jasypt.CIPHERTEXT}"
"""The pattern of what any codec writes."""

_CIPHERS: dict[str, Callable[[Keyring], Cipher]] = {
    "aes_gcm": AesGcm,
    "aes_rotating": AesRotating,
    "enc_basic": partial(Jasypt, md5_and_des),
    "enc_strong": partial(Jasypt, md5_and_triple_des),
}
_WEAKNESSES = {
    "aes_rotating": "it does not detect tampering",
    "enc_basic": "its 56-bit DES key can be broken, and it does not detect tampering",
    "enc_strong": "it relies on MD5 and Triple DES, and does not detect tampering",
}


def make_cipher(codec: str, keyring: Keyring) -> Cipher:
    """Build the cipher of a codec. Raise `JobError` if the codec is unknown or the keyring has no key for it."""
    if codec not in _CIPHERS:
        raise JobError(f"The data is encrypted with {codec!r}, which this megadiff does not know. Upgrade megadiff.")
    return _CIPHERS[codec](keyring)


def is_for_exchange(codec: str) -> bool:
    """Tell whether a codec belongs to another tool.

    Those encrypt the content of a string without its quotes. megadiff's own codec encrypts canonical text.
    """
    return codec in _WEAKNESSES


def warn_if_weak(codec: str) -> None:
    """Log a warning if the codec has a known weakness."""
    if codec in _WEAKNESSES:
        _log.warning("The codec %s is weak: %s. Use it only for exchange, and else aes_gcm.", codec, _WEAKNESSES[codec])
