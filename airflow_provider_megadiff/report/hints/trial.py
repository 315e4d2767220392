"""Trying a suggested rule with the comparison's own code, beside the rules and the time zone of the job."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.diff.evidence import Change, Evidence
from airflow_provider_megadiff.diff.matching.explain import Differences, explain
from airflow_provider_megadiff.diff.rules.normalise import Normaliser
from airflow_provider_megadiff.diff.rules.scope import FIXED, TOLERANCES, Clause, Scope
from airflow_provider_megadiff.report.hints.suggestion import Suggestion
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.paths import Path, parse_path
from airflow_provider_megadiff.values.types import is_binary, types_at

_READING = ("as_", "format", "unit")


def accepts(rule: Suggestion, changes: Sequence[Change], evidence: Evidence) -> bool:
    """Whether none of these changes would be left, with the rule added after the job's own."""
    before = _scope_at(parse_path(rule.path), evidence)
    settings = {"as_" if name == "as" else name: value for name, value in rule.settings}
    if any(getattr(before.settings, name) not in (None, settings[name]) for name in _READING if name in settings):
        return False  # rows that are equal as the job reads them now might not stay so
    # The values have been through their coercions already.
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


def needs_pairs(path: Path, evidence: Evidence) -> bool:
    """Whether a tolerance holds inside a list, which then cannot be unordered."""
    return any(clause.settings.keys() & TOLERANCES for clause in _scope_at(path, evidence).clauses)


def holds_bytes(path: Path, evidence: Evidence) -> bool:
    """Bytes are only spelt as strings, so what their texts have in common means nothing."""
    column = evidence.columns.get(str(path[0]))
    sides = column.sides.values() if column else ()
    return any(is_binary(found) for side in sides for found in types_at(side.column.type, path[1:]))


def _scope_at(path: Path, evidence: Evidence) -> Scope:
    column = evidence.columns.get(str(path[0]))
    return column.scope.at(path[1:]) if column else Scope()
