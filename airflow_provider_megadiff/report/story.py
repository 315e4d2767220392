"""Describe a comparison in the sentences that the HTML report and the terminal share."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from airflow_provider_megadiff.diff.evidence import ValueChange, is_cut
from airflow_provider_megadiff.plurals import format_count, format_counts, format_names
from airflow_provider_megadiff.report.coverage import qualify_match
from airflow_provider_megadiff.spec.summary import SIDES, PathCount, Skips, Summary
from airflow_provider_megadiff.values.json import reference

_SKIPPED_NAMES = 5


class Repeated(NamedTuple):
    """One example of a change, and how often the same two values occur."""

    change: ValueChange
    times: int


def format_percent(part: int, whole: int) -> str:
    """Format a share as a percentage, without ever rounding it to 0% or 100%."""
    share = 100 * part / (whole or 1)
    if 0 < share < 0.01:
        return "<0.01%"
    return ">99.99%" if 99.99 < share < 100 else f"{round(share, 2):g}%"


def format_headline(summary: Summary) -> str:
    """Sum up the result in one line."""
    if summary.count_only:
        gap = summary.left_rows - summary.right_rows
        if not gap:
            return f"Both sides have {format_count(summary.left_rows, 'row')}"
        return f"The {'left' if gap > 0 else 'right'} side has {format_count(abs(gap), 'more row')}"
    differing, columns = summary.differing_rows, len(summary.columns_left_only) + len(summary.columns_right_only)
    one_sided = f"{format_count(columns, 'column')} {'is' if columns == 1 else 'are'} on one side only"
    if differing:
        verb = "differs" if differing == 1 else "differ"
        rows = f"{differing:,} of {format_count(summary.equal + differing, 'row')} {verb}"
        if not summary.left_rows or not summary.right_rows:
            empty, other = reversed(SIDES) if summary.left_rows else SIDES
            rows = f"The {empty} side is empty, and the {other} has {format_count(differing, 'row')}"
        return f"{rows}, and {one_sided}" if columns else rows
    if columns:
        return f"No row differs, but {one_sided}"
    if not summary.equal:
        return "Both sides are empty"
    equal = "The one row is equal" if summary.equal == 1 else f"All {summary.equal:,} rows are equal"
    return equal + qualify_match(summary)


def describe_limits(summary: Summary) -> str | None:
    """Say whether the job stayed within its limits on differing rows. Return None if it has none."""
    limits = []
    if summary.max_differing_rows is not None:
        limits.append(format_count(summary.max_differing_rows, "differing row"))
    if summary.max_differing_share is not None:
        limits.append(f"{100 * summary.max_differing_share:g}% of the rows")
    if not limits:
        return None
    allowed = f"the job allows at most {' and '.join(limits)}"
    if summary.passed:
        return f"Passed: {allowed}."
    one_sided = summary.columns_left_only or summary.columns_right_only
    return f"Failed: {allowed}{', and no column on one side only' if one_sided else ''}."


def _suggest_key_rule(summary: Summary) -> str:
    """Say which rule could make keys pair, when none does."""
    for difference in summary.type_differences:
        if difference.path in summary.keys and {difference.left, difference.right} == {"bytes", "uuid"}:
            return f"If the bytes in {difference.path} are UUIDs, give it the rule 'as: uuid'."
    return "If the keys are formatted differently, add a rule such as 'as' or 'trim'."


def list_notes(summary: Summary) -> Iterator[str]:
    """Yield the caveats that a reader needs in order to interpret the counts."""
    yield from _describe_sources(summary)
    yield from _describe_method(summary)
    if summary.count_only:
        yield "Only the row counts were compared, not the values."
    elif not summary.keys and summary.left_only and summary.right_only:
        yield "Without a key, a changed row counts once on each side. Give a key to see what changed."
    elif summary.left_only and summary.right_only and not summary.equal + summary.changed:
        yield f"No key is on both sides. {_suggest_key_rule(summary)}"
    if summary.tolerated:
        yield f"A tolerance accepted {summary.tolerated:,} of the equal rows."
    duplicates = summary.duplicate_keys
    repeats = [f"{format_count(duplicates[side], 'row')} on the {side}" for side in SIDES if duplicates[side]]
    if repeats:
        yield f"Keys repeat in {' and '.join(repeats)}. Rows with one key pair one to one, in sorted order."
    if summary.ambiguous_rows:
        rows = format_count(summary.ambiguous_rows, "flattened row")
        yield f"In {rows} a cell holds the delimiter, which is ambiguous."
    recheck = summary.recheck
    if recheck:
        if recheck.skipped:
            yield "The recheck was skipped: more rows differ than its max_keys, or a fetched row has a new field."
        else:
            keys = format_count(recheck.keys, "differing key")
            yield f"Of {keys} fetched again, {recheck.settled:,} had become equal."


def _describe_method(summary: Summary) -> Iterator[str]:
    if summary.digest_fallback:
        yield f"Digests were not used: {summary.digest_fallback}."
    if summary.digest is None:
        return
    fetched = summary.digest.fetched_rows
    if not any(fetched.values()):
        yield "The servers' digests agreed. No row was fetched, so repeated keys and rules' effects were not counted."
        return
    buckets = f"{summary.digest.differing_buckets:,} of {format_count(summary.digest.buckets, 'bucket')}"
    rows = f"{format_count(fetched['left'], 'row')} on the left and {fetched['right']:,} on the right"
    yield f"The servers' digests disagreed in {buckets}. Only those were fetched: {rows}."
    if summary.partial:
        yield "Repeated keys, the effects of rules and other statistics are partial: they cover only fetched rows."


def _describe_sources(summary: Summary) -> Iterator[str]:
    if summary.same_source:
        yield "Both sides are the same source, so a match proves nothing."
    for side, detected in summary.detected.items():
        guesses = (f"{name.replace('_', ' ')} {value!r}" for name, value in detected.items())
        yield f"Detected on the {side}: {', '.join(guesses)}."
    for side, dialect in summary.dialects.items():
        if not dialect.verified:
            driver = f"a driver that megadiff has not verified ({dialect.name})"
            yield f"The {side} was read through {driver}, which may round values."
        if dialect.zero_dates_as_null:
            counts = ", ".join(f"{count:,} in {name}" for name, count in dialect.zero_dates_as_null.items())
            yield f"Zero dates were read as null on the {side}: {counts}."
    for side, skipped in summary.skipped.items():
        yield from (f"Skipped on the {side}: {line}." for line in describe_skipped(skipped))


def describe_skipped(skipped: Skips) -> Iterator[str]:
    """Yield a phrase for each cause, such as `1 file (unrelated file): README.md`."""
    for cause, found in skipped.items():
        listed = f": {format_names(found.names, _SKIPPED_NAMES, found.files)}" if found.names else ""
        yield f"{format_counts(file=found.files, row=found.rows)} ({cause.replace('_', ' ')}){listed}"


def list_reasons(count: PathCount) -> list[tuple[str, int]]:
    """List the reasons why a path differs, with their row counts, the most common first."""
    ranked = sorted(count.reasons.items(), key=lambda entry: (-entry[1], entry[0]))
    return [(reason.replace("_", " "), rows) for reason, rows in ranked]


def group_changes(changes: list[ValueChange]) -> list[Repeated]:
    """Group the changes that have the same two values, the most frequent first."""
    examples: dict[object, ValueChange] = {}
    counts: Counter[object] = Counter()
    for change in sorted(changes, key=lambda change: key_order(change.key)):
        values = change if is_cut(change.left) or is_cut(change.right) else (change.left, change.right)
        examples.setdefault(values, change)
        counts[values] += 1
    return [Repeated(examples[values], times) for values, times in counts.most_common()]


def key_order(key: str) -> tuple[int, str]:
    """Return a sort key that puts shorter keys first, so that 9 comes before 10."""
    return len(key), key


def format_key(names: Sequence[str], key: str) -> str:
    """Format a row's key for display, such as `id = 7`."""
    if len(names) == 1 and not is_cut(key):
        return f"{names[0]} = {key[1:-1]}"
    values = None if is_cut(key) else reference.parse(key)
    if not isinstance(values, list) or len(values) != len(names):
        return key
    return ", ".join(f"{name} = {reference.dump(value)}" for name, value in zip(names, values, strict=True))
