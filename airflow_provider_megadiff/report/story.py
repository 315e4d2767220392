"""What a comparison comes to, in the words that the report and the terminal share."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from airflow_provider_megadiff.diff.evidence import ValueChange, is_cut
from airflow_provider_megadiff.plurals import format_count
from airflow_provider_megadiff.spec.summary import SIDES, PathCount, Skips, Summary
from airflow_provider_megadiff.values.json import reference

_SKIPPED_NAMES = 5


class Repeated(NamedTuple):
    """One example of a change, and how often the same two values occur."""

    change: ValueChange
    times: int


def percent(part: int, whole: int) -> str:
    """A share that rounding never turns into none or all."""
    share = 100 * part / (whole or 1)
    if 0 < share < 0.01:
        return "<0.01%"
    return ">99.99%" if 99.99 < share < 100 else f"{round(share, 2):g}%"


def headline(summary: Summary) -> str:
    if summary.count_only:
        if not (gap := summary.left_rows - summary.right_rows):
            return f"Both sides have {format_count(summary.left_rows, 'row')}"
        return f"The {'left' if gap > 0 else 'right'} side has {format_count(abs(gap), 'more row')}"
    differing, columns = summary.differing_rows, len(summary.columns_left_only) + len(summary.columns_right_only)
    lone = f"{format_count(columns, 'column')} {'is' if columns == 1 else 'are'} on one side only"
    if differing:
        rows = f"{differing:,} of {format_count(summary.equal + differing, 'row')} differ{'s' * (differing == 1)}"
        return f"{rows}, and {lone}" if columns else rows
    if columns:
        return f"No row differs, but {lone}"
    return {0: "Both sides are empty", 1: "The one row is equal"}.get(
        summary.equal, f"All {summary.equal:,} rows are equal"
    )


def gate(summary: Summary) -> str | None:
    """How the job's limits on differing rows were met, if it has any."""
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
    lone = summary.columns_left_only or summary.columns_right_only
    return f"Failed: {allowed}{', and no column on one side only' if lone else ''}."


def notes(summary: Summary) -> Iterator[str]:
    """What a reader must know in order to trust the counts."""
    yield from _describe_sources(summary)
    if summary.count_only:
        yield "Only the row counts were compared, and no value."
    elif not summary.keys and summary.left_only and summary.right_only:
        yield "Without a key, a changed row counts once on each side. Give a key to see what changed."
    elif summary.left_only and summary.right_only and not summary.equal + summary.changed:
        yield "No key is on both sides. If keys are spelt differently, give them a rule such as 'as' or 'trim'."
    if summary.tolerated:
        yield f"A tolerance accepted {summary.tolerated:,} of the equal rows."
    if repeats := [f"{format_count(n, 'row')} on the {side}" for side in SIDES if (n := summary.duplicate_keys[side])]:
        yield f"Keys repeat in {' and '.join(repeats)}. Rows with one key pair one to one, in sorted order."
    if summary.ambiguous_rows:
        rows = format_count(summary.ambiguous_rows, "flattened row")
        yield f"In {rows} a cell holds the delimiter, which is ambiguous."
    if recheck := summary.recheck:
        if recheck.skipped:
            yield "The recheck was skipped: more rows differ than its max_keys, or a fetched row has a new field."
        else:
            keys = format_count(recheck.keys, "differing key")
            yield f"Of {keys} fetched again, {recheck.settled:,} had become equal."


def _describe_sources(summary: Summary) -> Iterator[str]:
    if summary.same_source:
        yield "Both sides are the very same source, so a match proves nothing."
    for side, skipped in summary.skipped.items():
        yield from (f"Skipped on the {side}: {line}." for line in describe_skipped(skipped))


def describe_skipped(skipped: Skips) -> Iterator[str]:
    """Yield a phrase for each cause, such as `1 file (unrelated file): README.md`."""
    for cause, found in skipped.items():
        counts = [format_count(number, noun) for noun, number in (("file", found.files), ("row", found.rows)) if number]
        names = found.names[:_SKIPPED_NAMES]
        more = f" and {found.files - len(names):,} more" if found.files > len(names) else ""
        listed = f": {', '.join(names)}{more}" if names else ""
        yield f"{' and '.join(counts)} ({cause.replace('_', ' ')}){listed}"


def reasons(count: PathCount) -> list[tuple[str, int]]:
    ranked = sorted(count.reasons.items(), key=lambda entry: (-entry[1], entry[0]))
    return [(reason.replace("_", " "), rows) for reason, rows in ranked]


def commonest(changes: list[ValueChange]) -> list[Repeated]:
    """Changes with the same two values as one, the most frequent first."""
    examples: dict[object, ValueChange] = {}
    counts: Counter[object] = Counter()
    for change in sorted(changes, key=lambda change: key_order(change.key)):
        values = change if is_cut(change.left) or is_cut(change.right) else (change.left, change.right)
        examples.setdefault(values, change)
        counts[values] += 1
    return [Repeated(examples[values], times) for values, times in counts.most_common()]


def key_order(key: str) -> tuple[int, str]:
    """Shorter keys first, so that 9 comes before 10."""
    return len(key), key


def key_text(names: Sequence[str], key: str) -> str:
    """Such as `id = 7`."""
    values = None if is_cut(key) else reference.parse(key)
    if not isinstance(values, list) or len(values) != len(names):
        return key
    return ", ".join(f"{name} = {reference.dump(value)}" for name, value in zip(names, values, strict=True))
