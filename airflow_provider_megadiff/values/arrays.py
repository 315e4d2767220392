"""Basic operations on Arrow arrays and numpy masks, shared by all the vectorised code."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

Flags = npt.NDArray[np.bool_]
Indices = npt.NDArray[np.signedinteger[Any]]
Bytes = npt.NDArray[np.uint8]
Transform = Callable[[pa.Array], pa.Array]


def to_flags(flags: pa.Array) -> Flags:
    """Convert Arrow booleans to a numpy mask. Null becomes false."""
    found: Flags = (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)
    return found


def present(array: pa.Array) -> Flags:
    """Return a mask of the values that are not null."""
    return to_flags(array.is_valid())


def matching(strings: pa.Array, pattern: str) -> Flags:
    """Return a mask of the strings that match an RE2 pattern from start to end."""
    return to_flags(pc.match_substring_regex(strings, f"^(?:{pattern})$"))


def select(array: pa.Array, where: Flags) -> pa.Array:
    """Return the values where the mask is true. If it is true everywhere, nothing is copied."""
    return array if where.all() else array.filter(where)


def keep(array: pa.Array, where: Flags) -> pa.Array:
    """Replace the values with null wherever the mask is false."""
    return array if where.all() else array.take(pa.array(np.arange(len(array)), mask=~where))


def spread(values: pa.Array, where: Flags) -> pa.Array:
    """Place the values where the mask is true, and null elsewhere. This reverses `select`."""
    return values if where.all() else values.take(pa.array(np.cumsum(where) - 1, mask=~where))


def put(array: pa.Array, where: Flags, values: pa.Array) -> pa.Array:
    """Replace the values where the mask is true with new ones, in order."""
    return update(array, where, lambda _: values)


def update(array: pa.Array, where: Flags, change: Transform) -> pa.Array:
    """Apply a function to the values where the mask is true."""
    return update_all(array, [(where, change)])


def update_all(array: pa.Array, changes: Iterable[tuple[Flags, Transform]]) -> pa.Array:
    """Apply each function under its mask. The masks must not overlap.

    If nothing changes, the same array object is returned, so callers can test for that with `is`.
    """
    parts, indices, end = [array], np.arange(len(array)), len(array)
    for where, change in changes:
        if not where.any():
            continue
        before = select(array, where)
        after = change(before)
        if before is array:
            return after
        if after is not before:
            parts.append(after)
            indices[where] = np.arange(end, end + len(after))
            end += len(after)
    return array if len(parts) == 1 else pa.concat_arrays(parts).take(indices)


def each(array: pa.Array, function: Callable[[Any], object], to: pa.DataType | None = None) -> pa.Array:
    """Call a Python function once for each distinct value. This is the slow path.

    Null stays null. The result has the type `to`, which is string by default.
    """
    distinct = pc.dictionary_encode(array)
    results = [function(value) for value in distinct.dictionary.to_pylist()]
    return pa.array(results, pa.string() if to is None else to).take(distinct.indices)


def concat(*parts: pa.Array | str) -> pa.Array:
    """Join strings row by row. A null in any part gives null."""
    return pc.binary_join_element_wise(*parts, "")


def text_bytes(strings: pa.Array) -> tuple[Bytes, Indices]:
    """Return the bytes of all the strings as one buffer, and their offsets in it. A null counts as empty."""
    if strings.null_count:
        strings = strings.fill_null("")
    _, offset_buffer, data = strings.buffers()
    if data is None or not len(strings):
        return np.empty(0, np.uint8), np.zeros(len(strings) + 1, np.int32)
    offsets = np.frombuffer(offset_buffer, np.int32, len(strings) + 1, strings.offset * 4)
    return np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def without_validity(strings: pa.Array) -> pa.Array:
    """Make every null a string, without a copy. It holds whatever bytes the null had, which are usually none."""
    if not strings.null_count:
        return strings
    return pa.Array.from_buffers(strings.type, len(strings), [None, *strings.buffers()[1:]], offset=strings.offset)


def from_bytes(data: Bytes, offsets: Indices) -> pa.Array:
    """Build a string array from a buffer and offsets. This reverses `text_bytes`."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets, np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def slices(data: Bytes, starts: Indices, ends: Indices) -> pa.Array:
    """Cut the strings `data[start:end]` out of a buffer. The ranges must ascend and must not overlap."""
    bounds = np.zeros(2 * len(starts) + 1, np.int32)
    bounds[1::2], bounds[2::2] = starts, ends
    return from_bytes(data, bounds).take(np.arange(1, len(bounds), 2, dtype=np.int32))


def rows_containing(found: Flags, offsets: Indices) -> Flags:
    """Return a mask of the strings that contain a byte that is marked in `found`."""
    return rows_at(np.flatnonzero(found), offsets)


def rows_at(positions: Indices, offsets: Indices) -> Flags:
    """Return a mask of the strings that contain any of these byte positions."""
    rows = np.zeros(len(offsets) - 1, np.bool_)
    rows[np.searchsorted(offsets, positions.astype(offsets.dtype), "right") - 1] = True
    return rows


def offsets_of(counts: Indices) -> Indices:
    """Convert lengths to offsets, which start at 0."""
    offsets = np.zeros(len(counts) + 1, np.int32)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def ranges(starts: Indices, counts: Indices) -> Indices:
    """Return the indices of several ranges, one after the other."""
    offsets = offsets_of(counts)
    indices = np.repeat(starts.astype(np.intp) - offsets[:-1], counts)
    indices += np.arange(offsets[-1])
    return indices


def cast(array: pa.Array, to: pa.DataType) -> pa.Array:
    """Cast an array, unless it has that type. Even a cast that does nothing is slow, in a table of many columns."""
    return array if array.type == to else array.cast(to)


def same(left: pa.Array, right: pa.Array) -> Flags:
    """Return a mask of where two scalar arrays of one type are equal. Null equals null, and NaN equals NaN."""
    if left.null_count == right.null_count == len(left):
        return np.ones(len(left), np.bool_)
    equal = to_flags(pc.equal(left, right))
    if equal.all():
        return equal
    if left.null_count and right.null_count:
        equal = equal | to_flags(pc.and_(left.is_null(), right.is_null()))
    if pa.types.is_floating(left.type):
        equal = equal | to_flags(pc.and_(pc.is_nan(left), pc.is_nan(right)))
    return equal
