"""Build the comparison of one pair of tables, from the job's shared settings and the table's own."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from airflow_provider_megadiff.diff.rules.clauses import InapplicableRuleError
from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.jobs.reconcile.pairing import Pair
from airflow_provider_megadiff.jobs.reconcile.structure import rename_columns
from airflow_provider_megadiff.spec.compare import CompareJob, Rule
from airflow_provider_megadiff.spec.reconcile import ReconcileJob
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.summary import SIDES, Side, Summary
from airflow_provider_megadiff.stores.catalog import Catalog, TableInfo
from airflow_provider_megadiff.values.paths import format_path, parse_path

_PASSED_ON = (
    "keyring",
    "timezone",
    "now",
    "count_only",
    "method",
    "max_differing_rows",
    "max_differing_share",
    "recheck",
)


@dataclass(frozen=True)
class TableJob:
    """The comparison of one table. The shared rules are kept apart, since one may turn out not to apply to it."""

    own: CompareJob
    shared_rules: tuple[Rule, ...]
    shared_ignore: tuple[str, ...]

    def build(self) -> CompareJob:
        """Build the whole job. The table's own rules come last, and so win."""
        joined = {"rules": (*self.shared_rules, *self.own.rules), "ignore": (*self.shared_ignore, *self.own.ignore)}
        return self.own.model_copy(update={name: value for name, value in joined.items() if value})

    def without(self, error: InapplicableRuleError) -> "TableJob":
        """Drop what the comparison refused from the shared rules. That can only make it stricter.

        Raises:
            InapplicableRuleError: The rule is the table's own.
        """
        rules = [
            rule if rule.path != error.path else _drop_settings(rule, error.settings) for rule in self.shared_rules
        ]
        ignore = tuple(path for path in self.shared_ignore if path != error.path or error.settings)
        reduced = replace(self, shared_rules=tuple(filter(None, rules)), shared_ignore=ignore)
        if reduced == self:
            raise error
        if not error.settings and any(rule.mask and rule.path == error.path for rule in self.shared_rules):
            sides: dict[str, Source] = {side: _protect_if_read(getattr(self.own, side), error.path) for side in SIDES}
            return replace(reduced, own=self.own.model_copy(update=sides))
        return reduced


def _protect_if_read(source: Source, path: str) -> Source:
    """Protect a masked field that the steps name and then drop, so that what they make from it stays hidden."""
    name = re.compile(rf"(?<!\w){re.escape(str(parse_path(path)[0]))}(?!\w)", re.IGNORECASE)
    is_read = any(_mentions(step.settings(), name) for step in source.steps)
    return source.model_copy(update={"protect": (*source.protect, path)}) if is_read else source


def _mentions(setting: object, name: re.Pattern[str]) -> bool:
    if isinstance(setting, Mapping):
        return any(_mentions(value, name) for key, value in setting.items() if key != "type")
    if isinstance(setting, list | tuple):
        return any(_mentions(value, name) for value in setting)
    return isinstance(setting, str) and name.search(setting) is not None


def _drop_settings(rule: Rule, names: Collection[str]) -> Rule | None:
    kept = {name: value for name, value in rule if value is not None and name not in names}
    return Rule.parse(kept) if names and len(kept) > 1 else None


def build_table_job(job: ReconcileJob, pair: Pair) -> TableJob:
    """Build the comparison of a table that both sides have."""
    settings: dict[str, Any] = {name: getattr(job, name) for name in _PASSED_ON if name in job.model_fields_set}
    settings |= {"allow_empty": "rows", **pair.settings}
    for side, table in pair.tables.items():
        given = {**pair.settings.get(side, {}), **table.settings}
        settings[side] = getattr(job, side).build_source(_keep_protection(getattr(job, side).source, table, given))
    own = CompareJob.parse(settings, folder=os.getcwd())
    sources: list[Source] = [own.left, own.right]
    tables = [
        TableInfo(pair.name, {}) if source.steps else rename_columns(pair.tables[side], source.rename)
        for side, source in zip(SIDES, sources, strict=True)
    ]
    rules, ignore = (*job.rules, *_follow_renames(job.rules, sources)), job.ignore
    if all(table.nullable for table in tables):  # otherwise the comparison finds out which rules apply
        columns = {name.casefold() for table in tables for name in table.nullable or ()}
        rules = tuple(rule for rule in rules if _may_apply(rule.path, columns))
        ignore = tuple(path for path in ignore if _may_apply(path, columns))
    if own.keys is None:
        ignored = [*ignore, *own.ignore, *(rule.path for rule in (*rules, *own.rules) if rule.ignore)]
        if key := next(_list_usable_keys(tables, {path.casefold() for path in ignored}), None):
            own = own.model_copy(update={"keys": tuple(format_path((name,)) for name in key)})
    return TableJob(own, rules, ignore)


def _keep_protection(shared: Source, table: TableInfo, given: dict[str, Any]) -> dict[str, Any]:
    """Add what the side protects to a table's settings that would replace it. Only `protect: []` takes it off."""
    if given.keys().isdisjoint(("protect", "steps", "type")) or given.get("protect") == ():
        return given
    paths = list(shared.protect)
    if "steps" in given or "type" in given:
        paths += [path for step in shared.steps for path in step.protected_paths()]
    if table.nullable:
        columns = {name.casefold() for name in (*table.nullable, *given.get("rename", shared.rename).values())}
        paths = [path for path in paths if _may_apply(path, columns)]
    protect = tuple(dict.fromkeys([*paths, *given.get("protect", ())]))
    return given | {"protect": protect} if protect or shared.protect else given


def _follow_renames(rules: Iterable[Rule], sources: Iterable[Source]) -> Iterator[Rule]:
    """Yield a mask for the new name of each masked column that a table renames, so that it stays masked."""
    renames = [(old.casefold(), new) for source in sources for old, new in source.rename.items()]
    for rule in rules:
        if rule.mask:
            first, *inner = parse_path(rule.path)
            paths = (format_path((new, *inner)) for old, new in renames if old == str(first).casefold())
            yield from (Rule(path=path, mask=True) for path in paths)


def _may_apply(path: str, columns: Collection[str]) -> bool:
    """Tell whether a path may start at one of these columns, which are in lower case. `a.b` may also be a name."""
    if path.casefold() in columns:
        return True
    first = parse_path(path)[0]
    return not isinstance(first, str) or first.casefold() in columns


def _list_usable_keys(tables: list[TableInfo], ignored: Collection[str]) -> Iterator[tuple[str, ...]]:
    """Yield the keys whose columns both sides have and compare: primary ones, and then unique ones without nulls."""
    keys = [table.primary_key for table in tables if table.primary_key]
    for table in tables:
        keys += [key for key in table.unique_keys or () if not any(map((table.nullable or {}).get, key))]
    known = [{name.casefold() for name in table.nullable} for table in tables if table.nullable]
    for key in keys:
        names = {name.casefold() for name in key}
        if names.isdisjoint(ignored) and all(names <= columns for columns in known):
            yield key


def list_unread_columns(pair: Pair, job: CompareJob, summary: Summary) -> list[str]:
    """List the columns that a catalog has and that the comparison never saw, as `SELECT *` omits invisible ones."""
    sources = {side: getattr(job, side) for side in SIDES}
    is_plain = all(pair.tables[side].nullable and not sources[side].steps for side in SIDES)
    if job.fields or job.count_only or not is_plain:
        return []
    seen = {name.casefold() for name in (*summary.columns, *summary.columns_left_only, *summary.columns_right_only)}
    ignored = [effect.path for effect in summary.rule_effects if effect.settings.get("ignore")]
    tables = [rename_columns(pair.tables[side], sources[side].rename) for side in SIDES]
    unseen = dict.fromkeys(name for table in tables for name in table.nullable or () if name.casefold() not in seen)
    return [name for name in unseen if not any(_may_apply(path, {name.casefold()}) for path in ignored)]


def check_shared_rules(job: ReconcileJob, catalogs: Mapping[Side, Catalog], pairs: Iterable[Pair]) -> None:
    """Refuse a shared rule that fits no column of any table, if the catalogs can show that. It is probably a typo."""
    settings = [pair.settings.get(side, {}) for pair in pairs for side in SIDES]
    settings += [dict(job.left.source), dict(job.right.source)]
    tables = [table for catalog in catalogs.values() for table in catalog.tables]
    makes_columns = any(own.get(name) for own in settings for name in ("steps", "query", "rename"))
    if makes_columns or not tables or any(table.nullable is None for table in tables):
        return
    columns = {name.casefold(): name for table in tables for name in table.nullable or ()}
    for path in (*job.ignore, *(rule.path for rule in job.rules)):
        if not _may_apply(path, columns):
            raise JobError(f"No table has a column for the rule on {path!r}. {suggest(path, columns.values())}")
