"""Rewrite numbers as canonical text, a whole array at a time. Unusual ones are left to `reference`."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags, Indices, Transform
from airflow_provider_megadiff.values.json import reference
from airflow_provider_megadiff.values.json.reference import PLAIN_EXPONENT

_ZERO, _E = b"0e"
_SCIENTIFIC = r"-?[1-9](?:\.[0-9]+)?[eE][+-]?0?[0-9]{1,2}"
"""How programs write floats with an exponent, as long as that is small enough to be written out."""
_ZEROS = pa.array(["0" * count for count in range(PLAIN_EXPONENT)])


def number_changes(texts: pa.Array) -> list[tuple[Flags, Transform]]:
    """Find the numbers in JSON's syntax that may not be canonical. Return masks of them, each with its cure."""
    data, offsets = arrays.text_bytes(texts)
    if not len(data):
        return []
    lengths = np.diff(offsets)
    is_long = lengths > PLAIN_EXPONENT
    unusual = arrays.rows_containing((data | 32) == _E, offsets) | is_long
    padded = (data.take(offsets[1:] - 1, mode="clip") == _ZERO) & (lengths > 1) & ~unusual
    scientific = unusual & ~is_long
    if scientific.any():
        scientific[scientific] = arrays.matching(arrays.select(texts, scientific), _SCIENTIFIC)
    return [
        (padded, _drop_trailing_zeros),
        (scientific, _write_out_exponents),
        (unusual & ~scientific, partial(arrays.each, function=reference.number)),
    ]


def _drop_trailing_zeros(texts: pa.Array) -> pa.Array:
    fractions = arrays.to_flags(pc.match_substring(texts, "."))
    texts = arrays.update(texts, fractions, _trim_fractions)
    return arrays.update(texts, arrays.to_flags(pc.equal(texts, "-0")), lambda zeros: pa.repeat("0", len(zeros)))


def _trim_fractions(texts: pa.Array) -> pa.Array:
    return pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), ".")


def _write_out_exponents(texts: pa.Array) -> pa.Array:
    """Write numbers that match `_SCIENTIFIC` without an exponent, by padding their digits and moving the point."""
    data, offsets = arrays.text_bytes(texts)
    starts, ends = offsets[:-1], offsets[1:]
    letters = np.flatnonzero((data | 32) == _E)
    exponents = pc.ascii_ltrim(arrays.slices(data, letters + 1, ends), "+").cast(pa.int32()).to_numpy()
    first_digits = starts + (data.take(starts) < _ZERO)
    fractions = np.minimum(first_digits + 2, letters)
    padded = arrays.concat(
        arrays.slices(data, starts, first_digits),
        _ZEROS.take(np.maximum(-exponents, 0)),
        arrays.slices(data, first_digits, first_digits + 1),
        arrays.slices(data, fractions, letters),
        _ZEROS.take(np.maximum(exponents - (letters - fractions), 0)),
    )
    return _trim_fractions(_insert_points(padded, first_digits - starts + 1 + np.maximum(exponents, 0)))


def _insert_points(digits: pa.Array, positions: Indices) -> pa.Array:
    data, offsets = arrays.text_bytes(digits)
    points = offsets[:-1] + positions
    return arrays.concat(arrays.slices(data, offsets[:-1], points), ".", arrays.slices(data, points, offsets[1:]))
