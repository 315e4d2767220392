"""Hash rows, so that equal ones get equal hashes. Equal hashes prove nothing.

Numbers and short strings, of which nearly all keys are made, are hashed with numpy: starting DuckDB takes longer than a
small comparison. Rows with a long string go to DuckDB, which is faster there. A row's own values decide which way it
goes, so it gets the same hash whatever batch it is in.
"""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.runtime.workspace import Workspace
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags

Hashes = npt.NDArray[np.uint64]

_SHORT_BYTES = 48
_WORD_BYTES = 8
_STRINGS = (pa.string(), pa.binary())

_MIXER = np.uint64(0xD6E8FEB86659FD93)
_NULL = np.uint64(0x9E3779B97F4A7C15)
_WORD_WEIGHTS = np.cumprod(np.full(_SHORT_BYTES // _WORD_BYTES, _MIXER))
_MASKS_BY_LENGTH = (np.tri(_SHORT_BYTES + 1, _SHORT_BYTES, -1, np.uint8) * np.uint8(0xFF)).view(np.uint64)
"""For each length, the words in which just that many leading bytes are set."""


def hash_rows(columns: Sequence[pa.Array], workspace: Workspace) -> Hashes:
    """Hash each row of these columns.

    They must hold scalars that DuckDB reads exactly, in their plain types: no dictionaries, views or large strings.
    """
    is_long = _find_long_rows(columns)
    hashes = np.empty(len(is_long), np.uint64) if is_long.all() else _hash_in_numpy(columns)
    if is_long.any():
        hashes[is_long] = _hash_in_duckdb([arrays.select(column, is_long) for column in columns], workspace)
    return hashes


def _find_long_rows(columns: Sequence[pa.Array]) -> Flags:
    is_long = np.zeros(len(columns[0]), np.bool_)
    for column in columns:
        if column.type in _STRINGS and column.null_count < len(column):
            is_long |= pc.binary_length(column).fill_null(0).to_numpy() > _SHORT_BYTES
    return is_long


def _hash_in_duckdb(columns: Sequence[pa.Array], workspace: Workspace) -> Hashes:
    rows = pa.table({f"k{index}": column for index, column in enumerate(columns)})
    with workspace.sql() as sql:
        # The outer hash spreads the combined bits evenly.
        found = sql.from_arrow(rows).project(f"hash(hash({', '.join(rows.column_names)}))").to_arrow_table()
    hashes: Hashes = found.column(0).to_numpy()
    return hashes


def _hash_in_numpy(columns: Sequence[pa.Array]) -> Hashes:
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        if column.null_count == len(column):
            hashes ^= _NULL
        elif column.null_count:
            hashes ^= np.where(arrays.present(column), _to_words(column), _NULL)
        else:
            hashes ^= _to_words(column)
        _mix(hashes)
    _mix(hashes)
    return hashes


def _mix(hashes: Hashes) -> None:
    hashes *= _MIXER
    hashes ^= hashes >> 32


def _to_words(column: pa.Array) -> Hashes:
    """Reduce each value to 64 bits. What a null gives is arbitrary."""
    if pa.types.is_boolean(column.type):
        return arrays.to_flags(column).astype(np.uint64)
    values = pa.Array.from_buffers(column.type, len(column), [None, *column.buffers()[1:]], offset=column.offset)
    if pa.types.is_integer(values.type):
        return np.asarray(values).astype(np.uint64)
    if pa.types.is_floating(values.type):
        floats = np.asarray(values)  # all NaNs are equal, and adding zero turns -0.0 into 0.0
        return (np.where(np.isnan(floats), np.nan, floats).astype(np.float64) + 0.0).view(np.uint64)
    if values.type in _STRINGS:
        return _fold_strings(values)
    width = values.type.byte_width
    if width % _WORD_BYTES or width > _SHORT_BYTES:
        return _fold_strings(values.view(pa.binary(width)).cast(pa.binary()))
    words = np.frombuffer(values.buffers()[1], np.uint64, len(values) * width // _WORD_BYTES, values.offset * width)
    return _fold_words(words.reshape(len(values), -1))


def _fold_strings(strings: pa.Array) -> Hashes:
    """Reduce the first `_SHORT_BYTES` of each string, and its length, to 64 bits."""
    data, offsets = arrays.text_bytes(strings)
    lengths = np.minimum(np.diff(offsets), _SHORT_BYTES)
    count = max(1, -(-int(lengths.max()) // _WORD_BYTES))
    width = count * _WORD_BYTES
    padded = np.concatenate([data, np.zeros(width, np.uint8)])
    from_each_byte = np.ndarray(len(data) + 1, f"V{width}", padded, strides=(1,))
    words = from_each_byte[offsets[:-1].astype(np.intp)].view(np.uint64).reshape(-1, count)
    if lengths.min() < width:  # clear the bytes that belong to the next strings
        words &= _MASKS_BY_LENGTH[:, :count].take(lengths, axis=0)
    return _fold_words(words) + lengths.astype(np.uint64)


def _fold_words(words: Hashes) -> Hashes:
    """Reduce each row of words to one. Zeros at its end make no difference."""
    folded = np.zeros(len(words), np.uint64)
    for column, weight in zip(words.T, _WORD_WEIGHTS, strict=False):
        mixed = column * weight
        folded += mixed ^ (mixed >> 32)
    return folded
