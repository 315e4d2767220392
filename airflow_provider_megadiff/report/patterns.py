"""Describe where the differences gather: in which values and ranges of time, beside the counts of all rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.diff.breakdown import KINDS, Distribution, Kind
from airflow_provider_megadiff.diff.concentration import CERTAIN
from airflow_provider_megadiff.diff.evidence import Evidence
from airflow_provider_megadiff.plurals import format_count
from airflow_provider_megadiff.report.histogram import Histogram, build_histogram, format_range
from airflow_provider_megadiff.report.story import format_percent
from airflow_provider_megadiff.spec.summary import Summary

_MAX_PATTERNS = 3
_FEW_ROWS = 10


class Share(NamedTuple):
    """A value or a range of time, with the differing rows and all the rows that have it."""

    label: str
    rows: int
    all_rows: int


@dataclass(frozen=True)
class Pattern:
    """The values or ranges of one column in which differing rows gather.

    Attributes:
        column: Its name.
        is_time: Whether the shares are ranges of time.
        shares: Those in which the rows gather.
        rest: All the other values together.
        exact: Whether the counts of all rows are exact. Those of differing rows always are.
    """

    column: str
    is_time: bool
    shares: list[Share]
    rest: Share
    exact: bool

    def describe(self, noun: str, population: str) -> str:
        """Say it in one sentence. `noun` names a differing row, and `population` the rows that were counted."""
        rows, all_rows = sum(share.rows for share in self.shares), sum(share.all_rows for share in self.shares)
        found = format_count(rows + self.rest.rows, noun)
        subject = f"{rows:,} of {found}" if self.rest.rows else f"All {found}"
        if len(self.shares) > (1 if self.is_time else 2):
            where = f"in one of {len(self.shares)} {'periods' if self.is_time else 'values'}"
        elif self.is_time and " to " in self.shares[0].label:
            where = f"from {self.shares[0].label}"
        else:
            where = f"= {' or '.join(share.label for share in self.shares)}"
        share = f"{'' if self.exact else 'about '}{format_percent(all_rows, all_rows + self.rest.all_rows)}"
        return f"{subject} have {self.column} {where}, against {share} of {population}."


@dataclass(frozen=True)
class Gathering:
    """Where the rows of one kind gather.

    Attributes:
        kind: Which rows these are.
        rows: How many there are.
        patterns: The strongest first.
        examined: The number of columns that were searched.
        histogram: Over the column of times with the strongest pattern, else over the first.
        population: The rows that they are set against: all rows or, after digests, only those that were fetched.
    """

    kind: Kind
    rows: int
    patterns: list[Pattern]
    examined: int
    histogram: Histogram | None
    population: str

    @property
    def noun(self) -> str:
        """What to call one of these rows."""
        return f"{self.kind.replace('_', '-')} row"

    def describe_absence(self) -> str:
        """Say why there is no pattern to show."""
        if not self.examined:
            return "No pattern was looked for: every column is masked or has too many values."
        if self.rows < _FEW_ROWS:
            return "Too few rows to show a pattern."
        return f"No pattern: they gather in no value or period of the {format_count(self.examined, 'column')} examined."


def list_gatherings(summary: Summary, evidence: Evidence) -> list[Gathering]:
    """Describe each kind of differing row. A kind that has no rows, or every row, is left out."""
    counts = {kind: getattr(summary, kind) for kind in KINDS} if evidence.columns else {}
    total = summary.equal + summary.differing_rows
    return [_describe_kind(kind, rows, summary, evidence) for kind, rows in counts.items() if 0 < rows < total]


def _describe_kind(kind: Kind, rows: int, summary: Summary, evidence: Evidence) -> Gathering:
    left_rows, population = summary.left_rows, "all rows"
    if summary.digest and summary.partial:
        left_rows, population = summary.digest.fetched_rows["left"], "fetched rows"
    distributions = evidence.breakdown.list_distributions(kind, evidence.columns.values(), left_rows)
    found = [(each, concentration) for each in distributions if (concentration := each.find_concentration(CERTAIN))]
    found.sort(key=lambda entry: -entry[1].surprise)
    patterns = [_build_pattern(each, concentration.spans) for each, concentration in found[:_MAX_PATTERNS] if rows > 1]
    timed = next((each for each in [*(each for each, _ in found), *distributions] if each.dimension.is_time), None)
    histogram = None
    if timed:
        data_type = evidence.columns[timed.dimension.column].native
        histogram = build_histogram(timed, in_utc=bool(data_type and pa.types.is_timestamp(data_type) and data_type.tz))
    examined = len(distributions) + evidence.breakdown.count_passed_over(kind)
    return Gathering(kind, rows, patterns, examined, histogram, population)


def _build_pattern(found: Distribution, spans: list[slice]) -> Pattern:
    shares = [_build_share(found, part) for span in spans for part in _split_off_null(found, span)]
    rest = Share(
        "Other times" if found.dimension.is_time else "Other values",
        int(found.differing.sum()) - sum(share.rows for share in shares),
        int(found.total.sum()) - sum(share.all_rows for share in shares),
    )
    return Pattern(found.dimension.column, found.dimension.is_time, shares, rest, found.exact)


def _split_off_null(found: Distribution, span: slice) -> list[slice]:
    """Rows without a time are sorted after the latest time, but belong to no range."""
    end = len(found.values) - found.values.null_count
    return [slice(span.start, end), slice(end, span.stop)] if span.start < end < span.stop else [span]


def _build_share(found: Distribution, span: slice) -> Share:
    label = found.values[span.start].as_py()
    if label is None:
        label = "(no time)"
    elif found.dimension.is_time:
        label = format_range(found.values.drop_null().to_numpy(), span)
    return Share(label, int(np.sum(found.differing[span])), int(np.sum(found.total[span])))
