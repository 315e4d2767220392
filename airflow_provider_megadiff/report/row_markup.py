"""Render rows as HTML. A page has thousands, and a template would take several times as long over each."""

from collections.abc import Sequence
from html import escape

from airflow_provider_megadiff.plurals import format_count
from airflow_provider_megadiff.report.markup import render_contrast, render_text, render_value
from airflow_provider_megadiff.report.rows import ShownPair, ShownRow
from airflow_provider_megadiff.report.story import Repeated, format_key
from airflow_provider_megadiff.report.tree import Line

_NAME_LENGTH = 60


def render_pair(pair: ShownPair, keys: Sequence[str]) -> str:
    """Render a changed row as a group of table rows: its key, and then the lines of its tree."""
    heading = f'<tr class="key"><th colspan="3">{render_text(format_key(keys, pair.key))}</th></tr>'
    lines = "".join(map(_render_line, pair.lines))
    if pair.more_paths:
        paths = escape("\n".join(pair.more_paths))
        note = f"… {format_count(len(pair.more_paths), 'more change')}, which <code>megadiff explain</code> prints"
        lines += f'<tr class="is-more" data-path="{paths}"><th colspan="3">{note}</th></tr>'
    return f'<tbody data-key="{escape(pair.key)}">{heading}{lines}</tbody>\n'


def _render_line(line: Line) -> str:
    indent = f' style="--depth: {line.depth}"' if line.depth else ""
    label = f"<th{indent}>{render_text(line.label, _NAME_LENGTH)}</th>"
    if line.kind == "changed":
        left, right = render_contrast(line.left, line.right)
        return f'<tr class="is-changed" data-path="{escape(line.path)}">{label}<td>{left}</td><td>{right}</td></tr>'
    cells = render_cells((line.left, line.right)) if line.kind in ("equal", "accepted") else ""
    return f'<tr class="is-{line.kind}">{label}{cells}</tr>'


def render_one_sided(row: ShownRow) -> str:
    """Render a row that only one side has, after a cell for its repeats."""
    key = f' data-key="{escape(row.key)}"' if row.key else ""
    if row.repeats > 1:
        return f'<tr{key} data-repeats="{row.repeats}"><th>&times;{row.repeats:,}</th>{render_cells(row.values)}</tr>\n'
    return f"<tr{key}><th></th>{render_cells(row.values)}</tr>\n"


def render_example(example: Repeated, keys: Sequence[str], pattern: str) -> str:
    """Render a change under the path pattern that it belongs to: how often it occurs, its values, and one place."""
    change = example.change
    left, right = render_contrast(change.left, change.right)
    place = render_text(format_key(keys, change.key))
    if change.path != pattern:
        place += f" at {render_text(change.path)}"
    cells = f'<td class="number">{example.times:,}</td><td>{left}</td><td>{right}</td><td>{place}</td>'
    return f'<tr data-key="{escape(change.key)}">{cells}</tr>\n'


def render_cells(values: Sequence[str | None]) -> str:
    """Render canonical texts as the cells of a table row."""
    return "".join([f"<td>{render_value(value)}</td>" for value in values])
