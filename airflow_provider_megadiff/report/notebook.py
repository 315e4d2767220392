"""Display results in a notebook."""

from collections.abc import Mapping, Sequence
from html import escape

from airflow_provider_megadiff.plurals import format_count
from airflow_provider_megadiff.report.markup import render_text
from airflow_provider_megadiff.report.row_markup import render_cells


def embed_page(page: str) -> str:
    """Put a page in a frame, so that its styles and scripts and those of the notebook stay apart."""
    style = "width: 100%; height: 720px; border: 0; resize: vertical"
    return f'<iframe title="megadiff report" sandbox="allow-scripts" style="{style}" srcdoc="{escape(page)}"></iframe>'


def render_table(columns: Mapping[str, Sequence[str]], *, has_more: bool) -> str:
    """Render columns of canonical text as a plain table, which the notebook styles."""
    heading = "".join(f"<th>{render_text(name)}</th>" for name in columns)
    rows = [f"<tr>{render_cells(row)}</tr>" for row in zip(*columns.values(), strict=True)]
    extent = f"{'The first ' if has_more else ''}{format_count(len(rows), 'row')}"
    return f"<table><thead><tr>{heading}</tr></thead><tbody>{''.join(rows)}</tbody></table><p>{extent}</p>"
