"""Settings written as JSON, and the numbers in them, which stay text until the setting that gets them is known."""

import json
from collections import Counter
from typing import Annotated, Any

from pydantic import AfterValidator


class Numeral(str):
    """A number without quotes in a job file. As a column's name it is text, and as a tolerance it is exact."""


def parse_json(text: str) -> object:
    """Parse JSON, keeping numbers as text. Raises `ValueError`, with the place and the cause."""
    try:
        return json.loads(text, parse_int=Numeral, parse_float=Numeral, object_pairs_hook=_refuse_duplicate_keys)
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}.") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply.") from None


def _refuse_duplicate_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the setting {name!r} is given twice.")
    return dict(pairs)


def _convert_numerals(value: object) -> object:
    if isinstance(value, dict):
        return {name: _convert_numerals(member) for name, member in value.items()}
    if isinstance(value, list):
        return [_convert_numerals(member) for member in value]
    return json.loads(value) if isinstance(value, Numeral) else value


FreeForm = Annotated[dict[str, Any], AfterValidator(_convert_numerals)]
"""Settings that are handed on to other code. No type says what they mean, so a number is a number."""
