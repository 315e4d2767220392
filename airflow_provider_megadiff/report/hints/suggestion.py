"""Suggested rules: the symptoms that lead to them, how they are printed, and the test that they work."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context, Decimal
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.diff.evidence import Evidence, ValueChange
from airflow_provider_megadiff.diff.matching.explain import Differences, explain
from airflow_provider_megadiff.diff.rules.normalise import Normaliser
from airflow_provider_megadiff.diff.rules.scope import FIXED, TOLERANCES, Clause, Scope
from airflow_provider_megadiff.report.visible import escape_invisible
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json import reference
from airflow_provider_megadiff.values.paths import Path, parse_path
from airflow_provider_megadiff.values.types import is_binary, types_at

Setting = tuple[str, bool | str | Decimal]

AS_NUMBER: Setting = ("as", "number")
AS_TIME: Setting = ("as", "timestamp")

_READING = ("as_", "format", "unit")
_AFTER_READING = ("split", "trim", "ignore_case", "time_precision")
_BARE = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)[A-Za-z_][A-Za-z0-9_.]*")


@dataclass(frozen=True)
class Suggestion:
    """A rule to suggest, which can be printed for each place where a user may paste it."""

    path: str
    settings: tuple[Setting, ...]

    def for_job(self) -> str:
        """Format it as a line to append to the `rules` of a job file, indented as the manual's jobs are."""
        return f"  - {self._format_yaml()}"

    def for_shell(self) -> str:
        """Format it as a command-line option."""
        return f"--rule {shlex.quote(self._format_yaml())}"

    def for_python(self) -> str:
        """Format it as a dict literal."""
        members = (
            f"{name!r}: {_format_number(v) if isinstance(v, Decimal) else repr(v)}" for name, v in self._members()
        )
        return f"{{{', '.join(members)}}}"

    def _format_yaml(self) -> str:
        return f"{{{', '.join(f'{name}: {_format_scalar(value)}' for name, value in self._members())}}}"

    def _members(self) -> tuple[Setting, ...]:
        return ("path", self.path), *self.settings


def list_forms(rules: Sequence[Suggestion]) -> dict[str, str]:
    """Write rules for each place where they can be pasted: one to add to a list, or several as the whole list."""
    yaml = "\n".join(rule.for_job() for rule in rules)
    python = ",\n    ".join(rule.for_python() for rule in rules)
    forms = {
        "YAML": f"rules:\n{yaml}" if len(rules) > 1 else yaml,
        "Command line": " \\\n".join(rule.for_shell() for rule in rules),
        "Python": f"rules=[\n    {python},\n]" if len(rules) > 1 else python,
    }
    return {name: "\n".join(map(escape_invisible, code.split("\n"))) for name, code in forms.items()}


def _format_number(value: Decimal) -> str:
    return reference.number(f"{value:f}")


def _format_scalar(value: bool | str | Decimal) -> str:
    if isinstance(value, Decimal):
        return _format_number(value)
    if isinstance(value, bool):
        return json.dumps(value)
    if _BARE.fullmatch(value):
        return value
    # A job file reads {{name}} as a variable. Braces occur only in a path's quoted names, which take JSON's escapes.
    quoted = json.dumps(value.replace("{", "\\u007B"), ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08X}" for char in quoted)


class Symptom(NamedTuple):
    """A possible cause of a change."""

    text: str
    settings: tuple[Setting, ...] = ()
    """The settings of a rule that accepts the change. Empty if no rule would."""
    by_chance: bool = False
    """Whether any two values could fit by coincidence. If so, it counts only when many changes agree."""
    stands_alone: bool = False
    """Whether it is worth a hint even so, where it fits the only change."""

    def read_first(self, reading: Setting) -> Self:
        """Add a setting, such as `as: number`, that converts the values before the others apply."""
        return self._replace(settings=(reading, *self.settings)) if self.settings else self


def round_bound(gaps: list[Decimal]) -> Decimal:
    """Round the largest gap up to one significant digit."""
    return Context(prec=1, rounding=ROUND_CEILING).plus(max(gaps))


def accepts(rule: Suggestion, changes: Sequence[ValueChange], evidence: Evidence) -> bool:
    """Check that a rule, added after the job's own, removes all these changes. It runs the comparison's own code."""
    before = _scope_at(parse_path(rule.path), evidence)
    settings = {"as_" if name == "as" else name: value for name, value in rule.settings}
    if _may_break_equal_rows(settings, before) or _may_be_read_unalike(settings, parse_path(rule.path), evidence):
        return False
    # The sampled values are already coerced.
    scope = Scope(tuple(clause for clause in before.clauses if "read" not in clause.settings))
    scope = scope.adding([Clause((), settings, FIXED - 1)])
    normaliser = Normaliser(evidence.zone, b"")
    sides = zip(*((change.left, change.right) for change in changes), strict=True)
    left, right = (normaliser.column(pa.array(texts, pa.string()), scope) for texts in sides)
    if scope.settings.null_equals_missing:
        left, right = left.fill_null("null"), right.fill_null("null")
    differ = ~arrays.same(left, right)
    found = Differences.in_column("", np.flatnonzero(differ), left.filter(differ), right.filter(differ))
    return not any(explain(found, scope, evidence.zone))


def _may_break_equal_rows(new: Mapping[str, object], scope: Scope) -> bool:
    """Check whether new settings would act before the job's own, which then might not make two values equal.

    A setting that acts after them is safe: it turns equal values into equal values.
    """
    old = scope.settings
    if any(getattr(old, name) not in (None, new[name]) for name in _READING if name in new):
        return True
    later = _AFTER_READING if new.get("as_") == "number" else (*_AFTER_READING, "tolerance", "relative_tolerance")
    if "as_" in new and any(clause.settings.get(name) for clause in scope.clauses for name in later):
        return True
    return "time_precision" in new and old.time_tolerance is not None


def _may_be_read_unalike(new: Mapping[str, object], path: Path, evidence: Evidence) -> bool:
    """Check whether the sides have different decimal marks, so that `as` would turn one text into two numbers."""
    column = evidence.columns.get(str(path[0]))
    sides = [side.column for side in column.sides.values()] if column and "as_" in new else []
    texts = [side for side in sides if side.type == pa.string()]
    return len({side.notation.decimal_mark for side in texts}) > 1


def replaces_automatic_reading(rule: Suggestion, evidence: Evidence) -> bool:
    """Check whether a rule's `format` would replace the many spellings that are read beside a typed time."""
    column, *inner = parse_path(rule.path)
    plan = evidence.columns.get(str(column))
    if plan is None or "format" not in dict(rule.settings):
        return False
    return plan.parses_cells or any(side.scope.at(tuple(inner)).settings.read for side in plan.sides.values())


def has_tolerance(path: Path, evidence: Evidence) -> bool:
    """Check whether a tolerance applies inside a list. Such a list cannot be `unordered`."""
    return any(clause.settings.keys() & TOLERANCES for clause in _scope_at(path, evidence).clauses)


def holds_bytes(path: Path, evidence: Evidence) -> bool:
    """Check whether a path holds bytes. Their text is base64, so hints about strings do not apply."""
    column = evidence.columns.get(str(path[0]))
    sides = column.sides.values() if column else ()
    return any(is_binary(found) for side in sides for found in types_at(side.column.type, path[1:]))


def _scope_at(path: Path, evidence: Evidence) -> Scope:
    column = evidence.columns.get(str(path[0]))
    return column.scope.at(path[1:]) if column else Scope()
