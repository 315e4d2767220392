"""Fill in the templates of `page/`, and put their styles and scripts inside the page, so that it stands alone."""

import base64
import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, FunctionLoader, StrictUndefined
from markupsafe import Markup

from airflow_provider_megadiff.plurals import format_count
from airflow_provider_megadiff.report import coverage, markup, story
from airflow_provider_megadiff.spec.summary import SIDES


class Fragment(NamedTuple):
    """The HTML of the entries of a list that fit on the page, and those entries."""

    html: Markup
    entries: list[object]

    @property
    def shown(self) -> int:
        """How many entries fit."""
        return len(self.entries)


def render_page(template: str, *, styles: Sequence[str] = (), scripts: Sequence[str] = (), **context: object) -> str:
    """Render a template that extends `base.html`.

    Args:
        template: Its path in `page/`.
        styles: The names of the files in `page/styles/` that it needs, besides `base` and `values`.
        scripts: The names of the files in `page/scripts/` that it needs, besides `theme`.
        context: The template's variables, with `verdict` and `headline`.
    """
    style = "\n".join(_read_asset(f"styles/{name}.css") for name in ("base", "values", *styles))
    script = "\n".join(['"use strict";', *(_read_asset(f"scripts/{name}.js") for name in ("theme", *scripts))])
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = _make_environment().get_template(template)
    return page.render(context, style=Markup(style), script=Markup(script), script_hash=script_hash)


def fit(kilobytes: float, entries: Iterable[object], caller: Callable[..., str], *more: object) -> Fragment:
    """Render as many entries as fit in a size budget. Every list on a page uses this, which bounds the page.

    `caller` is a macro, or a function that returns HTML. It gets an entry, followed by `more`.
    """
    pieces, fitting, room = [], [], 1000 * kilobytes
    for entry in entries:
        piece = caller(entry, *more)
        room -= len(piece.encode())
        if room < 0:
            break
        pieces.append(piece)
        fitting.append(entry)
    return Fragment(Markup("".join(pieces)), fitting)


@cache
def _make_environment() -> Environment:
    environment = Environment(
        loader=FunctionLoader(_read_template),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # a page is rendered once, so optimising it costs more than it saves
    )
    environment.filters.update(text=_mark_safe(markup.render_text), value=_mark_safe(markup.render_value))
    environment.filters.update(counted=format_count, digits="{:,}".format)
    environment.globals.update(story=story, coverage=coverage, fit=fit, SIDES=SIDES)
    return environment


def _mark_safe(render: Callable[..., str]) -> Callable[..., Markup]:
    """Make a filter from a function that returns HTML."""
    return lambda *arguments: Markup(render(*arguments))


def _read_template(name: str) -> str:
    """Read a template without its indentation, which would be repeated for every row."""
    return re.sub(r"(?m)^ +", "", _read_asset(name))


@cache
def _read_asset(name: str) -> str:
    return (files(__package__) / "page" / name).read_text("utf-8")
