"""Compile the Joda-Time patterns that DIL and Gobblin use. A pattern converts matching text to ISO 8601."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags, Indices
from airflow_provider_megadiff.values.time.patterns import MONTHS, WEEKDAYS
from airflow_provider_megadiff.values.time.reference import DAY

ABBREVIATIONS = {"UT": "UTC", "UTC": "UTC", "GMT": "UTC"} | {
    f"{region}{season}T": f"America/{city}"
    for region, city in zip("ECMP", ("New_York", "Chicago", "Denver", "Los_Angeles"), strict=True)
    for season in "SD"
}
"""Each abbreviation stands for its region, so PST in July means daylight saving time."""

_MAX_LENGTH = 200
_TOKEN = re.compile(r"(?P<letters>([A-Za-z])\2*)|(?P<quote>'')|'(?P<quoted>(?:[^']|'')+)'|(?P<other>[^'])")
_NUMBERS = {"M": 2, "d": 2, "D": 3, "H": 2, "k": 2, "h": 2, "K": 2, "m": 2, "s": 2}
"""The letters that stand for a number, each with its maximum number of digits."""
_HOURS = {"H": (0, 23), "k": (1, 24), "h": (1, 12), "K": (0, 11)}
_MEANINGS = {"Y": "y", "k": "H", "h": "H", "K": "H", "z": "Z"}


@dataclass(frozen=True)
class Pattern:
    """A compiled time pattern."""

    expression: str
    """RE2, with a group for each field."""
    fields: frozenset[str]

    def read(self, strings: pa.Array, this_year: int, *, prefix: bool) -> tuple[pa.Array, pa.Array | None]:
        """Convert strings to ISO 8601.

        Args:
            strings: The text to read.
            this_year: A two-digit year lies from 80 years before this year to 19 after.
            prefix: Whether the pattern may match only the start of a text.

        Returns:
            A date and time for each string, or null where it does not match. Also each string's zone name, if the
                pattern has one.
        """
        found = pc.extract_regex(strings, f"(?i)^{self.expression}{'(?:[^0-9]|$)' if prefix else '$'}")
        fits = arrays.present(found)
        parts = dict(zip(found.type.names, arrays.select(found, fits).flatten(), strict=True))
        count = int(fits.sum())
        (days, valid_day), (clock, valid_time) = _read_days(parts, count, this_year), _read_seconds(parts, count)
        texts = pa.array(days * DAY + clock, pa.timestamp("s"), mask=~(valid_day & valid_time)).cast(pa.string())
        if "S" in parts:
            texts = arrays.concat(texts, ".", parts["S"])
        if "Z" in parts:
            texts = arrays.concat(texts, pc.ascii_upper(parts["Z"]))
        return arrays.spread(texts, fits), arrays.spread(parts["zone"], fits) if "zone" in parts else None


@lru_cache(256)
def compile_pattern(text: str) -> Pattern:
    """Compile a Joda-Time pattern. Raise `JobError` if it is invalid or not supported."""
    tokens = list(_tokenise(text))
    meanings = [_MEANINGS.get(letters[0], letters[0]) for letters, _ in tokens if letters]
    if not meanings:
        raise _pattern_error(text, "it has no field. Write one such as yyyy-MM-dd HH:mm:ss.")
    if len(set(meanings)) < len(meanings):
        raise _pattern_error(text, "it gives a field twice. M is the month and m the minute, D the day of the year.")
    if "D" in meanings and {"M", "d"} & set(meanings):
        raise _pattern_error(text, "D is the day of the year. Write d for the day of the month.")
    numeric = [False, *(_is_number(letters) for letters, _ in tokens), False]
    pieces, fields = [], set()
    for index, (letters, literal) in enumerate(tokens):
        if letters:
            name, expression = _compile_field(text, letters, adjacent=numeric[index] or numeric[index + 2])
            pieces.append(f"(?P<{name}>{expression})")
            fields.add(name)
        else:
            pieces += [f"\\x{{{ord(char):x}}}" for char in literal]
    return Pattern("".join(pieces), frozenset(fields))


def _tokenise(text: str) -> Iterator[tuple[str, str]]:
    """Yield (letters, literal) pairs. Each holds either a run of one letter, or literal text."""
    if "%" in text and re.search("%[A-Za-z]", text):
        raise _pattern_error(text, "it is in strftime's notation. Write Joda-Time's, as in yyyy-MM-dd HH:mm:ss.")
    if len(text) > _MAX_LENGTH or not text.replace("\t", "").replace("\xa0", "").replace("\u202f", "").isprintable():
        raise _pattern_error(text, f"it holds a control character, or more than {_MAX_LENGTH} characters.")
    position = 0
    while position < len(text):
        match = _TOKEN.match(text, position)
        if match is None:
            raise _pattern_error(text, "a quote is not closed.")
        literal = match["quote"] or match["quoted"] or match["other"] or ""
        yield match["letters"] or "", literal.replace("''", "'")
        position = match.end()


def _is_number(letters: str) -> bool:
    return bool(letters) and letters[0] in (*_NUMBERS, "y", "Y", "S") and not letters.startswith("MMM")


def _compile_field(text: str, letters: str, *, adjacent: bool) -> tuple[str, str]:
    """Return the group name and the regular expression for a run of letters.

    A number that is `adjacent` to another needs all its digits, since 2021111 could be in January or November.
    """
    letter, count = letters[0], len(letters)
    if letter in "yY":
        if count != 2:
            return "y", "[0-9]{4}"
        return "y", "[0-9]{2}" if adjacent else "[0-9]{4}|[0-9]{2}"
    if letter == "S":
        return "S", f"[0-9]{{1,{count}}}"
    if _is_number(letters):
        max_digits = max(count, _NUMBERS[letter])
        if max_digits > 9:
            raise _pattern_error(text, f"{letters} is too long.")
        return letter, f"[0-9]{{{count if adjacent else 1},{max_digits}}}"
    if letters.startswith("ZZZ"):
        return "zone", "[a-z][a-z0-9_/+-]{0,40}|[+-][0-9]{2}:[0-9]{2}"
    names = {
        "M": ("month", _names_pattern(MONTHS)),
        "E": ("E", _names_pattern(WEEKDAYS)),
        "a": ("a", "[ap]m"),
        "Z": ("Z", "Z|[+-][0-9]{2}(?::?[0-9]{2})?"),
        "z": ("zone", "|".join(sorted(ABBREVIATIONS, reverse=True))),
    }
    if letter not in names:
        cure = "Write Z for an offset." if letter == "X" else f"Put literal text in quotes, as in '{letters}'."
        raise _pattern_error(text, f"the letter {letter} is unknown. {cure}")
    return names[letter]


def _names_pattern(names: Sequence[str]) -> str:
    return "|".join(f"{name[:3]}(?:{name[3:]})?" for name in names)


def _pattern_error(text: str, cause: str) -> JobError:
    return JobError(f"{text[:_MAX_LENGTH]!r} is not a time pattern: {cause}")


def _read_numbers(parts: dict[str, pa.Array], name: str, count: int, default: int) -> Indices:
    numbers: Indices = parts[name].cast(pa.int64()).to_numpy() if name in parts else np.full(count, default, np.int64)
    return numbers


def _find_names(words: pa.Array, names: Sequence[str]) -> Indices:
    starts = pc.ascii_lower(pc.utf8_slice_codeunits(words, 0, 3))
    # RE2 folds a few other letters onto ASCII ones, such as the long s. Those words get an invalid position.
    positions: Indices = pc.index_in(starts, pa.array([name[:3] for name in names])).fill_null(-9).to_numpy()
    return positions


def _read_days(parts: dict[str, pa.Array], count: int, this_year: int) -> tuple[Indices, Flags]:
    """Return the days since 1970, and a mask of the dates that exist."""
    year = _read_numbers(parts, "y", count, 2000 if parts.keys() & {"M", "month", "d", "D"} else 1970)
    if "y" in parts:
        earliest = this_year - 80
        year = np.where(pc.binary_length(parts["y"]).to_numpy() == 2, earliest + (year - earliest) % 100, year)
    month = _find_names(parts["month"], MONTHS) + 1 if "month" in parts else _read_numbers(parts, "M", count, 1)
    day = _read_numbers(parts, "D" if "D" in parts else "d", count, 1)
    valid = (month >= 1) & (month <= 12) & (day >= 1)
    months = ((year - 1970) * 12 + np.where(valid, month - 1, 0)).astype("datetime64[M]")
    days = months.astype("datetime64[D]").astype(np.int64) + day - 1
    valid &= days < (months + (12 if "D" in parts else 1)).astype("datetime64[D]").astype(np.int64)
    if "E" in parts and "y" in parts:
        valid &= days % 7 == _find_names(parts["E"], WEEKDAYS)
    return np.where(valid, days, 0), valid


def _read_seconds(parts: dict[str, pa.Array], count: int) -> tuple[Indices, Flags]:
    """Return the seconds since midnight, and a mask of the times that exist."""
    letter = next((letter for letter in _HOURS if letter in parts), "H")
    hour, minute, second = (_read_numbers(parts, name, count, 0) for name in (letter, "m", "s"))
    low, high = _HOURS[letter]
    valid = (hour >= low) & (hour <= high) & (minute < 60) & (second < 60)
    hour = hour % (24 if high > 12 else 12)
    if "a" in parts:
        afternoon = _find_names(parts["a"], ["am", "pm"]) == 1
        valid &= afternoon | (hour < 12)
        hour = hour % 12 + 12 * afternoon
    return np.where(valid, hour * 3600 + minute * 60 + second, 0), valid
