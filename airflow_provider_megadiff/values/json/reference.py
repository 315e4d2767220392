"""The reference implementation of canonical text, one value at a time. The vectorised code is tested against it."""

import json
import math
import re
from typing import TypeAlias

import numpy as np

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.spec.limits import MAX_DEPTH, MAX_NUMBER_LENGTH

PLAIN_EXPONENT = 130
"""Numbers from 1e-130 to 1e130 are written without an exponent. That covers every DynamoDB number."""


class Number(str):
    """A number, held as its canonical text, so that no length or exponent is ever rounded."""

    __slots__ = ()


Value: TypeAlias = "bool | Number | str | list[Value] | dict[str, Value] | None"

_NUMBER = re.compile(r"([+-]?)([0-9]*)\.?([0-9]*)(?:[eE]([+-]?[0-9]+))?")
_ESCAPES = {code: f"\\u{code:04X}" for code in (*range(0x20), *range(0xD800, 0xE000))} | {
    ord(char): f"\\{short}" for char, short in zip('"\\\b\t\n\f\r', '"\\btnfr', strict=True)
}
_NEEDS_ESCAPE = re.compile(r'["\\\x00-\x1f\ud800-\udfff]')


def number(written: str) -> Number:
    """Return the canonical text of a decimal number, however it is written.

    Raises:
        ValueError: The text is not a number.
        DataError: The number is longer than the limit.
    """
    match = _NUMBER.fullmatch(written)
    if match is None or not (match[2] or match[3]):
        raise ValueError("not a number")
    sign, whole, fraction, exponent = match.groups("0")
    if len(written) > MAX_NUMBER_LENGTH or len(exponent) > 100:
        raise DataError(f"a number is longer than the limit of {MAX_NUMBER_LENGTH:,} digits, or 100 in its exponent")
    digits = (whole + fraction).lstrip("0")
    point = len(digits) - len(fraction) + int(exponent)
    digits = digits.rstrip("0")
    if not digits:
        return Number("0")
    if abs(point - 1) > PLAIN_EXPONENT:
        text = f"{digits[0]}.{digits[1:]}".rstrip(".") + f"e{point - 1}"
    elif point <= 0:
        text = "0." + "0" * -point + digits
    else:
        text = f"{digits[:point].ljust(point, '0')}.{digits[point:]}".rstrip(".")
    return Number(sign.strip("+") + text)


def binary_float(value: float, bits: int = 64) -> Number:
    """Return a float's shortest decimal at its own width, or its exact value if it is whole and below 2^64."""
    if not math.isfinite(value):
        return Number(json.dumps(value))
    if value.is_integer() and abs(value) < 2**64:
        return Number(int(value))
    return number(np.format_float_scientific(np.dtype(f"float{bits}").type(value), unique=True))


def string(content: str) -> str:
    """Quote and escape a string. A lone surrogate stays escaped, since UTF-8 cannot hold it."""
    return f'"{content.translate(_ESCAPES) if _NEEDS_ESCAPE.search(content) else content}"'


_DECODER = json.JSONDecoder(parse_float=number, parse_int=number, parse_constant=Number)


def depth_error() -> DataError:
    """Build the error for a value that is nested too deeply."""
    return DataError(f"a value is nested deeper than the limit of {MAX_DEPTH} levels")


def parse(text: str) -> Value:
    """Parse JSON, including bare NaN and Infinity. Raise `json.JSONDecodeError` if it is malformed."""
    try:
        value: Value = _DECODER.decode(text)
    except RecursionError:
        raise depth_error() from None
    return value


def dump(value: Value, depth: int = 0) -> str:
    """Return the canonical text of a value."""
    if isinstance(value, str):
        return str(value) if isinstance(value, Number) else string(value)
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if depth >= MAX_DEPTH:
        raise depth_error()
    if isinstance(value, list):
        return f"[{','.join([dump(item, depth + 1) for item in value])}]"
    members = [f"{string(key)}:{dump(value[key], depth + 1)}" for key in sorted(value)]
    return "{" + ",".join(members) + "}"


def canonical(text: str) -> str:
    """Return the canonical text of any JSON text."""
    return dump(parse(text))
