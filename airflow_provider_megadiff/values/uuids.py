"""Convert whole arrays between UUIDs and their text."""

import binascii

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.values import arrays

UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_LENGTH = 36
_DIGIT_POSITIONS = np.delete(np.arange(_LENGTH), [8, 13, 18, 23])


def format_uuids(uuids: pa.Array) -> pa.Array:
    """Return the text of each UUID, in lower case. Null stays null."""
    valid = arrays.present(uuids)
    data, _ = arrays.text_bytes(arrays.select(uuids.storage, valid).cast(pa.binary()))
    texts = np.full((len(data) // 16, _LENGTH), ord("-"), np.uint8)
    texts[:, _DIGIT_POSITIONS] = np.frombuffer(binascii.hexlify(data.data), np.uint8).reshape(-1, 32)
    return arrays.spread(arrays.from_bytes(texts.ravel(), np.arange(len(texts) + 1) * _LENGTH), valid)


def parse_uuids(strings: pa.Array) -> pa.Array:
    """Read UUIDs in either letter case. The result is null wherever the text is not a UUID."""
    valid = arrays.matching(strings, UUID)
    data, _ = arrays.text_bytes(arrays.select(strings, valid))
    values = binascii.unhexlify(data.reshape(-1, _LENGTH)[:, _DIGIT_POSITIONS].tobytes())
    storage = pa.Array.from_buffers(pa.binary(16), len(values) // 16, [None, pa.py_buffer(values)])
    return arrays.spread(storage, valid).cast(pa.uuid())
