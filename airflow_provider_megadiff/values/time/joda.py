"""Joda-Time's patterns, which DIL and Gobblin use. A pattern turns the text that it fits into ISO 8601."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags, Indices
from airflow_provider_megadiff.values.time.reference import DAY

ABBREVIATIONS = {"UT": "UTC", "UTC": "UTC", "GMT": "UTC"} | {
    f"{region}{season}T": f"America/{city}"
    for region, city in zip("ECMP", ("New_York", "Chicago", "Denver", "Los_Angeles"), strict=True)
    for season in "SD"
}
"""Each stands for its region, so PST in July is summer time."""

_MAX_LENGTH = 200
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAYS = ["thursday", "friday", "saturday", "sunday", "monday", "tuesday", "wednesday"]  # as from 1970-01-01
_TOKEN = re.compile(r"(?P<letters>([A-Za-z])\2*)|(?P<quote>'')|'(?P<quoted>(?:[^']|'')+)'|(?P<other>[^'])")
_NUMBERS = {"M": 2, "d": 2, "D": 3, "H": 2, "k": 2, "h": 2, "K": 2, "m": 2, "s": 2}
"""The letters that stand for a number, and its most digits."""
_HOURS = {"H": (0, 23), "k": (1, 24), "h": (1, 12), "K": (0, 11)}
_MEANINGS = {"Y": "y", "k": "H", "h": "H", "K": "H", "z": "Z"}


@dataclass(frozen=True)
class Pattern:
    expression: str
    """RE2, with a group for each field."""
    fields: frozenset[str]

    def read(self, strings: pa.Array, this_year: int, *, prefix: bool) -> tuple[pa.Array, pa.Array | None]:
        """ISO 8601 with a date and a time, or null where the pattern does not fit. And each text's zone, if named."""
        found = pc.extract_regex(strings, f"(?i)^{self.expression}{'(?:[^0-9]|$)' if prefix else '$'}")
        fits = arrays.present(found)
        parts = dict(zip(found.type.names, arrays.select(found, fits).flatten(), strict=True))
        count = int(fits.sum())
        (days, real_day), (clock, real_time) = _days(parts, count, this_year), _clock(parts, count)
        texts = pa.array(days * DAY + clock, pa.timestamp("s"), mask=~(real_day & real_time)).cast(pa.string())
        if "S" in parts:
            texts = arrays.concat(texts, ".", parts["S"])
        if "Z" in parts:
            texts = arrays.concat(texts, pc.ascii_upper(parts["Z"]))
        return arrays.spread(texts, fits), arrays.spread(parts["zone"], fits) if "zone" in parts else None


@lru_cache(256)
def compile_pattern(text: str) -> Pattern:
    tokens = list(_tokens(text))
    meanings = [_MEANINGS.get(letters[0], letters[0]) for letters, _ in tokens if letters]
    if not meanings:
        raise _refused(text, "it has no field. Write one such as yyyy-MM-dd HH:mm:ss.")
    if len(set(meanings)) < len(meanings):
        raise _refused(text, "it gives a field twice. M is the month and m the minute, D the day of the year.")
    if "D" in meanings and {"M", "d"} & set(meanings):
        raise _refused(text, "D is the day of the year. Write d for the day of the month.")
    numeric = [False, *(_is_number(letters) for letters, _ in tokens), False]
    pieces, fields = [], set()
    for index, (letters, literal) in enumerate(tokens):
        if letters:
            name, expression = _field(text, letters, crowded=numeric[index] or numeric[index + 2])
            pieces.append(f"(?P<{name}>{expression})")
            fields.add(name)
        else:
            pieces += [f"\\x{{{ord(char):x}}}" for char in literal]
    return Pattern("".join(pieces), frozenset(fields))


def _tokens(text: str) -> Iterator[tuple[str, str]]:
    """Each is a run of one letter, or else literal text."""
    if "%" in text and re.search("%[A-Za-z]", text):
        raise _refused(text, "it is in strftime's notation. Write Joda-Time's, as in yyyy-MM-dd HH:mm:ss.")
    if len(text) > _MAX_LENGTH or not text.replace("\t", "").replace("\xa0", "").replace("\u202f", "").isprintable():
        raise _refused(text, f"it holds a control character, or more than {_MAX_LENGTH} characters.")
    position = 0
    while position < len(text):
        if not (match := _TOKEN.match(text, position)):
            raise _refused(text, "a quote is not closed.")
        literal = match["quote"] or match["quoted"] or match["other"] or ""
        yield match["letters"] or "", literal.replace("''", "'")
        position = match.end()


def _is_number(letters: str) -> bool:
    return bool(letters) and letters[0] in (*_NUMBERS, "y", "Y", "S") and not letters.startswith("MMM")


def _field(text: str, letters: str, *, crowded: bool) -> tuple[str, str]:
    """A number that is `crowded` by another needs all its digits, since 2021111 could be January or November."""
    letter, count = letters[0], len(letters)
    if letter in "yY":
        return "y", "[0-9]{4}" if count != 2 else "[0-9]{2}" if crowded else "[0-9]{4}|[0-9]{2}"
    if letter == "S":
        return "S", f"[0-9]{{1,{count}}}"
    if _is_number(letters):
        most = max(count, _NUMBERS[letter])
        if most > 9:
            raise _refused(text, f"{letters} is too long.")
        return letter, f"[0-9]{{{count if crowded else 1},{most}}}"
    if letters.startswith("ZZZ"):
        return "zone", "[a-z][a-z0-9_/+-]{0,40}|[+-][0-9]{2}:[0-9]{2}"
    names = {
        "M": ("month", _names(MONTHS)),
        "E": ("E", _names(_WEEKDAYS)),
        "a": ("a", "[ap]m"),
        "Z": ("Z", "Z|[+-][0-9]{2}(?::?[0-9]{2})?"),
        "z": ("zone", "|".join(sorted(ABBREVIATIONS, reverse=True))),
    }
    if letter not in names:
        cure = "Write Z for an offset." if letter == "X" else f"Put literal text in quotes, as in '{letters}'."
        raise _refused(text, f"the letter {letter} is unknown. {cure}")
    return names[letter]


def _names(names: list[str]) -> str:
    return "|".join(f"{name[:3]}(?:{name[3:]})?" for name in names)


def _refused(text: str, cause: str) -> JobError:
    return JobError(f"{text[:_MAX_LENGTH]!r} is not a time pattern: {cause}")


def _number(parts: dict[str, pa.Array], name: str, count: int, default: int) -> Indices:
    numbers: Indices = parts[name].cast(pa.int64()).to_numpy() if name in parts else np.full(count, default, np.int64)
    return numbers


def _position(words: pa.Array, names: list[str]) -> Indices:
    starts = pc.ascii_lower(pc.utf8_slice_codeunits(words, 0, 3))
    # RE2 folds a few other letters onto ASCII ones, such as the long s. Those words are at no position.
    positions: Indices = pc.index_in(starts, pa.array([name[:3] for name in names])).fill_null(-9).to_numpy()
    return positions


def _days(parts: dict[str, pa.Array], count: int, this_year: int) -> tuple[Indices, Flags]:
    """Days since 1970, and whether there is such a day."""
    year = _number(parts, "y", count, 2000 if parts.keys() & {"M", "month", "d", "D"} else 1970)
    if "y" in parts:
        earliest = this_year - 80
        year = np.where(pc.binary_length(parts["y"]).to_numpy() == 2, earliest + (year - earliest) % 100, year)
    month = _position(parts["month"], MONTHS) + 1 if "month" in parts else _number(parts, "M", count, 1)
    day = _number(parts, "D" if "D" in parts else "d", count, 1)
    real = (month >= 1) & (month <= 12) & (day >= 1)
    months = ((year - 1970) * 12 + np.where(real, month - 1, 0)).astype("datetime64[M]")
    days = months.astype("datetime64[D]").astype(np.int64) + day - 1
    real &= days < (months + (12 if "D" in parts else 1)).astype("datetime64[D]").astype(np.int64)
    if "E" in parts and "y" in parts:
        real &= days % 7 == _position(parts["E"], _WEEKDAYS)
    return np.where(real, days, 0), real


def _clock(parts: dict[str, pa.Array], count: int) -> tuple[Indices, Flags]:
    """Seconds since midnight, and whether there is such a time."""
    letter = next((letter for letter in _HOURS if letter in parts), "H")
    hour, minute, second = (_number(parts, name, count, 0) for name in (letter, "m", "s"))
    low, high = _HOURS[letter]
    real = (hour >= low) & (hour <= high) & (minute < 60) & (second < 60)
    hour = hour % (24 if high > 12 else 12)
    if "a" in parts:
        afternoon = _position(parts["a"], ["am", "pm"]) == 1
        real &= afternoon | (hour < 12)
        hour = hour % 12 + 12 * afternoon
    return np.where(real, hour * 3600 + minute * 60 + second, 0), real
