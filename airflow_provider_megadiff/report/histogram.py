"""Group counts by hour into a histogram of hours, days, weeks, months or years."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from airflow_provider_megadiff.diff.breakdown import Distribution
from airflow_provider_megadiff.values.arrays import Indices

_MAX_BARS = 100
_UNITS = {"hour": "h", "day": "D", "week": "W", "month": "M", "year": "Y"}
_MONDAY = np.timedelta64(3, "D")
"""numpy's weeks start on a Thursday, this long after ours."""


class Bar(NamedTuple):
    """One period, with the differing rows and all the rows in it."""

    label: str
    rows: int
    all_rows: int


@dataclass(frozen=True)
class Histogram:
    """Rows over the times of one column.

    Attributes:
        column: Its name.
        unit: The length of a bar, such as `day`.
        bars: In order of time.
        notes: What a reader needs to know in order to read it correctly.
        exact: Whether the counts of all rows are exact.
    """

    column: str
    unit: str
    bars: list[Bar]
    notes: list[str]
    exact: bool


def build_histogram(found: Distribution, *, in_utc: bool) -> Histogram | None:
    """Use the shortest unit that gives few enough bars. Return None if there would be only one, or too many."""
    hours = found.values.drop_null().to_numpy()
    for unit in _UNITS:
        periods = _count_periods(hours, unit)
        shown = np.unique(periods)
        if len(shown) <= _MAX_BARS and not (unit == "hour" and _are_days(hours)):
            break
    if not 1 < len(shown) <= _MAX_BARS:
        return None
    notes = ["Times are in UTC."] if in_utc else []
    if shown[-1] - shown[0] < 1.5 * _MAX_BARS:
        shown = np.arange(shown[0], shown[-1] + 1)
    else:
        notes.append(f"Each {unit} without rows is left out.")
    if untimed := int(found.differing[len(hours) :].sum()):
        notes.append(f"Without a time: {untimed:,}.")
    positions = np.searchsorted(shown, periods)
    rows, all_rows = (
        np.bincount(positions, counts[: len(hours)]).astype(np.int64).tolist()
        for counts in (found.differing, found.total)
    )
    labels = [_format_period(period, unit) for period in shown.tolist()]
    return Histogram(found.dimension.column, unit, list(map(Bar, labels, rows, all_rows)), notes, found.exact)


def format_range(hours: Indices, span: slice) -> str:
    """Format a span of ascending hours. It is given in days if no hour outside it is on those days."""
    days = hours // 24
    first, last = int(days[span.start]), int(days[span.stop - 1])
    if np.count_nonzero((days >= first) & (days <= last)) == span.stop - span.start:
        return " to ".join(_format_period(day, "day") for day in dict.fromkeys([first, last]))
    start, end = (_format_period(int(hours[index]), "hour") for index in (span.start, span.stop - 1))
    return f"{start} to {end.removesuffix('00')}59"


def _are_days(hours: Indices) -> bool:
    return not (hours % 24).any()


def _count_periods(hours: Indices, unit: str) -> Indices:
    times = hours.astype("datetime64[h]")
    return (times + _MONDAY if unit == "week" else times).astype(f"datetime64[{_UNITS[unit]}]").astype(np.int64)


def _format_period(number: int, unit: str) -> str:
    start = np.array(number).astype(f"datetime64[{_UNITS[unit]}]")
    if unit == "hour":
        return f"{str(start).replace('T', ' ')}:00"
    return str(start - _MONDAY if unit == "week" else start)
