"""Describe a reconciliation in the sentences that the terminal, the logs and the reports share. None holds data."""

from collections.abc import Iterator

from airflow_provider_megadiff.plurals import format_count, format_counts, format_names
from airflow_provider_megadiff.report import story
from airflow_provider_megadiff.report.coverage import describe_effect, describe_rule, format_setting, qualify_match
from airflow_provider_megadiff.report.visible import show_invisible
from airflow_provider_megadiff.spec.reconcile_summary import ReconcileSummary, StructureDifference, TableResult
from airflow_provider_megadiff.spec.summary import SIDES, RuleEffect

_MAX_TABLES = 25
_MAX_NAME_WIDTH = 32
_MAX_SKIPPED = 10
_MAX_COLUMNS = 4
_CHOOSING_ROWS = ("window", "query", "filter")
_OF_A_TABLE = ("fields", "count_only", "max_differing_rows", "max_differing_share", "recheck")
_OF_A_SIDE = (*_CHOOSING_ROWS, "fields", "index", "rename", "steps", "zero_dates_as_null", "accept_row_security")


def format_headline(summary: ReconcileSummary) -> str:
    """Sum up the result in one line."""
    counts = summary.counts
    total = len(summary.tables) - counts["excluded"]
    if not total:
        return "There is no table to compare"
    if counts["match"] == total:
        return "The one table matches" if total == 1 else f"All {total:,} tables match"
    others = total - counts["match"]
    return f"{others:,} of {format_count(total, 'table')} {'does' if others == 1 else 'do'} not match"


def format_state(state: str) -> str:
    """Word a state for people."""
    return state.replace("_", " ")


def describe_table(table: TableResult) -> str:
    """Say in one line what was found."""
    if table.error:
        return table.error
    if table.summary is None:
        missing = {"left_only": "The right side has no such table", "right_only": "The left side has no such table"}
        return missing.get(table.state, "Left out by the job")
    parts = [story.format_headline(table.summary)]
    if table.passed and table.state == "differ":
        parts.append("within its limits")
    if table.structure:
        parts.append(f"{format_count(len(table.structure), 'difference')} of structure")
    return "; ".join(parts)


def describe_finding(table: TableResult) -> str | None:
    """Say what a table's counts do not: its error, the columns that differ, and what was forgiven."""
    summary = table.summary
    if table.error or summary is None:
        return None if table.state == "excluded" else table.error or f"{describe_table(table)}."
    lists = {
        "Differs in": list(summary.column_changes),
        "Columns only on the left:": summary.columns_left_only,
        "Columns only on the right:": summary.columns_right_only,
    }
    sentences = [f"{title} {format_names(names, _MAX_COLUMNS)}." for title, names in lists.items() if names]
    if qualification := qualify_match(summary):
        sentences.append(f"Compared{qualification.removeprefix(',').replace(' comparing', '', 1)}.")
    return " ".join(sentences) or None


def list_tags(table: TableResult) -> list[str]:
    """Name what qualifies a table's state."""
    summary = table.summary
    if summary is None:
        return []
    tags = {
        "within limits": table.passed and table.state == "differ",
        "structure": table.structure,
        "counted only": summary.count_only,
        "digests": summary.method == "digest",
        "no digests": summary.digest_fallback,
        "no key": not summary.keys and not summary.count_only,
        "some rows": any(summary.job.get(side, {}).get(name) for side in SIDES for name in _CHOOSING_ROWS),
        "earlier run": table.resumed,
    }
    return [tag for tag, applies in tags.items() if applies]


def list_allowances(summary: ReconcileSummary, table: TableResult) -> list[tuple[str, str, str]]:
    """List all that makes a table's comparison less than exact: where it applies, its setting and its effect.

    A rule for every table is listed only where it had an effect.
    """
    own = table.summary
    if own is None:
        return []
    found = [
        (effect.path, describe_rule(effect), describe_effect(effect))
        for effect in own.rule_effects
        if effect.path not in own.unused_rules and (_had_effect(effect) or not _is_shared(summary, effect))
    ]
    settings = [("", name, own.job.get(name)) for name in _OF_A_TABLE]
    settings += [("", "timezone", zone) for zone in {own.job.get("timezone")} - {"UTC"}]
    settings += [(side, name, own.job.get(side, {}).get(name)) for side in SIDES for name in _OF_A_SIDE]
    for place, name, value in settings:
        if value:
            found.append((place, name if value is True else f"{name}: {format_setting(value)}", ""))
    for side, causes in own.skipped.items():
        for cause, skipped in causes.items():
            counts = format_counts(file=skipped.files, row=skipped.rows)
            found.append((side, format_state(cause), f"skipped {counts}"))
    return found


def _had_effect(effect: RuleEffect) -> bool:
    return bool(effect.settings.get("ignore") or effect.changed or effect.tolerated)


def _is_shared(summary: ReconcileSummary, effect: RuleEffect) -> bool:
    """Tell whether a rule is one for every table, or what is left of one that only partly applies."""
    return any(rule["path"] == effect.path and effect.settings.items() <= rule.items() for rule in summary.rules)


def describe_structure(difference: StructureDifference) -> str:
    """Say what differs, such as `unique key (email): unique on the left, none on the right`."""
    subject = f"{format_state(difference.kind)} ({', '.join(difference.columns)})"
    if difference.kind == "sequence":
        return f"{subject}: behind its column on the {'left' if difference.left else 'right'}"
    return f"{subject}: {difference.left or 'none'} on the left, {difference.right or 'none'} on the right"


def list_notes(summary: ReconcileSummary) -> Iterator[str]:
    """Yield what a reader needs in order to know what the verdict covers."""
    tables = summary.tables
    compared = [table.summary for table in tables if table.summary]
    tolerated = [table for table in tables if any(own.kind not in summary.fail_on_structure for own in table.structure)]
    counted = {
        "{} had the same source on both sides, which proves nothing.": sum(own.same_source for own in compared),
        "{} had only the rows counted, and no value compared.": sum(own.count_only for own in compared),
        "{} could not use digests. The summary of each says why.": sum(bool(own.digest_fallback) for own in compared),
        "{} differed within the job's limits, and so passed.": sum(
            own.passed and own.state == "differ" for own in tables
        ),
        "{} kept the result of an earlier run.": sum(table.resumed for table in tables),
        "{} had differences of structure, which count only with 'fail_on_structure'.": len(tolerated),
        "{} had a sequence that the login could not check.": sum(bool(own.structure_unchecked) for own in tables),
    }
    yield from (text.format(format_count(number, "table")) for text, number in counted.items() if number)
    if loose := [table.name for table in tables if table.summary and any(map(_had_effect, table.summary.rule_effects))]:
        listed = format_names(loose, _MAX_SKIPPED)
        yield f"Rules ignored, changed or tolerated values in {format_count(len(loose), 'table')} ({listed})."
    for side, skipped in summary.skipped.items():
        for cause, names in skipped.items():
            listed = format_names(names, _MAX_SKIPPED)
            yield f"Not compared on the {side}: {format_count(len(names), format_state(cause))} ({listed})."


def format_progress(table: TableResult, done: int, total: int) -> str:
    """Build the line for a table that has just ended."""
    place = f"[{done:>{len(str(total))}}/{total}]"
    return show_invisible(
        f"{place} {format_state(table.state):<6}  {table.name}{' (resumed)' if table.resumed else ''}"
    )


def format_reconciliation(summary: ReconcileSummary) -> str:
    """Return the verdict, the tables that need attention and the notes. It is safe to log."""
    counts = ", ".join(f"{number:,} {format_state(state)}" for state, number in summary.counts.items() if number)
    head = [
        f"{summary.verdict.upper()}  {format_headline(summary)}",
        f"left   {summary.left}",
        f"right  {summary.right}",
    ]
    head += [f"tables {counts}"] if counts else []
    notable = [table for table in summary.rank_tables() if table.state not in ("match", "excluded") or table.structure]
    shown = notable[:_MAX_TABLES]
    width = min(_MAX_NAME_WIDTH, max((len(table.name) for table in shown), default=0))
    lines = []
    for table in shown:
        changed = list(table.summary.column_changes) if table.summary else []
        columns = f". Changed: {format_names(changed, _MAX_COLUMNS)}" if changed else ""
        lines.append(f"{format_state(table.state):<10}  {table.name:<{width}}  {describe_table(table)}{columns}")
        lines += [f"{'':<{width + 14}}{describe_structure(difference)}" for difference in table.structure[:3]]
    if len(notable) > len(shown):
        lines.append(f"... and {format_count(len(notable) - len(shown), 'more table')}")
    blocks = (head, lines, list(list_notes(summary)))
    return "\n\n".join("\n".join(map(show_invisible, block)) for block in blocks if block)
