"""Masked values enter the engine as HMACs under a key made for the run, and leave it as one blank."""

import base64
import hmac

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.values import arrays

BLANK = '"<masked>"'
# Canonical text holds no control character, so no data can be mistaken for a token.
_MARK = "\x01"


def tokens(texts: pa.Array, secret: bytes) -> pa.Array:
    """Strings that are equal exactly where the values are, and say nothing else about them."""
    digests = arrays.each(texts.view(pa.binary()), lambda text: base64.b64encode(hmac.digest(secret, text, "sha256")))
    return arrays.concat(f'"{_MARK}', digests, '"')


def count_tokens(texts: pa.Array) -> arrays.Indices:
    """Count the masked values in each text."""
    counts: arrays.Indices = pc.count_substring(texts, _MARK).fill_null(0).to_numpy()
    return counts


def blanked(texts: pa.Array) -> pa.Array:
    """Canonical text with a blank for each token, at any depth."""
    return pc.replace_substring_regex(texts, f'"{_MARK}[^"]*"', BLANK)
