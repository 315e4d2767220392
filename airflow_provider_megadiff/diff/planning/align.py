"""Pair the columns of two schemas, resolve the keys and build the plan. Mistakes in a job are reported here."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import pyarrow as pa

from airflow_provider_megadiff.diff.planning.coercions import OTHER, Coercions, widen_floats
from airflow_provider_megadiff.diff.planning.columns import ColumnPlan, ColumnSide, native_type
from airflow_provider_megadiff.diff.planning.plan import Plan, ScanStats
from airflow_provider_megadiff.diff.planning.side import Contents, refuse_ciphertext
from airflow_provider_megadiff.diff.rules.clauses import Rules
from airflow_provider_megadiff.diff.rules.scope import Scope
from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.spec.compare import CompareJob
from airflow_provider_megadiff.spec.limits import MAX_DEPTH
from airflow_provider_megadiff.spec.summary import SIDES, Coercion, Side, TypeDifference
from airflow_provider_megadiff.values.fields import has_wildcard
from airflow_provider_megadiff.values.json.documents import JsonType
from airflow_provider_megadiff.values.parse.decimal_marks import check_marks
from airflow_provider_megadiff.values.paths import Path, format_path
from airflow_provider_megadiff.values.schema import Column, ColumnKind, find_name, path_among
from airflow_provider_megadiff.values.types import types_at, walk


class ColumnPairs:
    """Pairs columns by exact name, and then ignoring case where that is unambiguous. A pair takes its left name."""

    def __init__(self, left: Contents, right: Contents) -> None:
        self._complete = not (left.is_unread or right.is_unread)
        self.pairs: dict[str, dict[Side, Column]] = {column.name: {"left": column} for column in left.schema.columns}
        left_names, right_names = set(left.schema.names), set(right.schema.names)
        lefts, rights = _group_by_casefold(left_names - right_names), _group_by_casefold(right_names - left_names)
        self._aliases = {
            names[0]: lefts[folded][0] for folded, names in rights.items() if len(names) == len(lefts[folded]) == 1
        }
        for column in right.schema.columns:
            self.pairs.setdefault(self._aliases.get(column.name, column.name), {})["right"] = column

    def find(self, name: str) -> str:
        """Return the name of the pair that either side's name refers to. An unknown name is returned unchanged."""
        return self._aliases.get(name) or (name if name in self.pairs else find_name(name, self.pairs) or name)

    def column(self, side: Side, name: str) -> Column | None:
        """Return a side's column in a pair, if it has one."""
        return self.pairs.get(name, {}).get(side)

    def locate(self, text: str) -> Path:
        """Parse a user's path, and resolve its first segment to the name of a pair where possible."""
        try:
            path = path_among(text, list(self.pairs))
        except JobError:
            if self._complete:
                raise
            path = (text,)  # documents that are not read yet may have a field of that name
        if len(path) > MAX_DEPTH + 1:
            raise JobError(f"The path {text[:40]!r}... leads deeper than the limit of {MAX_DEPTH} levels.")
        if any("\ud800" <= character <= "\udfff" for character in format_path(path)):
            raise JobError(f"The path {text!r} is not valid Unicode. Fix it, or reach such a name with *.")
        first, *inner = path
        return (self.find(first) if isinstance(first, str) else first, *inner)


def _group_by_casefold(names: Iterable[str]) -> dict[str, list[str]]:
    folded = defaultdict(list)
    for name in names:
        folded[name.casefold()].append(name)
    return folded


@dataclass(frozen=True)
class Key:
    """A key: a column, or one value inside it."""

    column: str
    inner: Path
    tagged: bool
    """Whether the key comes from a side's primary key, because the job names none."""

    def __str__(self) -> str:
        return format_path((self.column, *self.inner))

    def missing_error(self, side: Contents, column: Column | None) -> JobError:
        """Build the error for a side without this key. `column` is given if only the path inside it is missing."""
        if column is None:
            cure = suggest(self.column, side.found_names)
        elif pa.types.is_struct(column.type):
            fields = (
                path for path, _ in walk(column.type) if path and all(isinstance(segment, str) for segment in path)
            )
            cure = suggest(str(self), (format_path((self.column, *path)) for path in fields))
        else:
            cure = f"No row has that path inside {column.name!r}. Fix the key, or read JSON text with 'as: json'."
        if self.tagged:
            cure += " It is the tagged primary key: pair it with 'rename', or give the job 'keys'."
        return JobError(f"{side.label} has no key {str(self)!r}. {cure}")


def resolve_keys(job: CompareJob, sides: Mapping[Side, Contents], names: ColumnPairs) -> list[Key]:
    """Return the job's keys, or else a side's primary key.

    Raises:
        JobError: A side that has rows is known to lack a key.
    """
    if job.keys is None:
        tagged = sides["left"].schema.primary_key or sides["right"].schema.primary_key
        paths: list[Path] = [(names.find(str(first)), *inner) for first, *inner in tagged]
    else:
        paths = [names.locate(text) for text in job.keys]
    keys = [_make_key(path, tagged=job.keys is None) for path in dict.fromkeys(paths)]
    for side, contents in sides.items():
        if contents.empty:
            continue
        for key in keys:
            column = names.column(side, key.column)
            if contents.lacks(column):
                raise key.missing_error(contents, None)
            if column and column.type != pa.string() and not types_at(column.type, key.inner):
                raise key.missing_error(contents, column)
    return keys


def _make_key(path: Path, *, tagged: bool) -> Key:
    if not isinstance(path[0], str) or has_wildcard(path):
        raise JobError(f"The key {format_path(path)!r} must lead to one value of a row, with no wildcard.")
    return Key(path[0], path[1:], tagged)


class Alignment:
    """The plan for a job and two schemas, with everything that the summary says about those schemas."""

    def __init__(self, job: CompareJob, sides: Mapping[Side, Contents], mixed_marks: Collection[str] = ()) -> None:
        self._job, self._sides, self._zone, self.mixed_marks = job, sides, job.timezone, mixed_marks
        self._names = ColumnPairs(sides["left"], sides["right"])
        columns = [column for contents in sides.values() for column in contents.schema.columns]
        self._rules = Rules.of(job, self._names.locate).with_masks((job.left, job.right), columns)
        self._used_rules: set[int] = set()
        self.keys = resolve_keys(job, sides, self._names)
        self.one_sided: dict[Side, list[str]] = {side: [] for side in SIDES}
        self.coercions: dict[Coercion, None] = {}
        """An ordered set."""
        self.type_differences: dict[TypeDifference, None] = {}
        self.types_seen: dict[str, dict[Side, list[str]]] = {}
        self._rules.check_keys([(key.column, *key.inner) for key in self.keys])
        listed = self._select_columns(job)
        if not any(contents.is_open for contents in sides.values()):
            self._rules.check_names(self._names.pairs)
        self.plan = self._build_plan(listed)

    def list_unused_rules(self, scans: Iterable[ScanStats]) -> list[str]:
        """List the paths of the rules that matched no column, and no value in these scans."""
        used = self._used_rules.union(*(scan.used_rules for scan in scans))
        return [text for rank, text in enumerate(self._rules.texts) if rank not in used]

    def with_mixed_marks(self, field: str) -> "Alignment":
        """Plan again, so that numbers like 1.250 match nothing in a field that turned out to mix decimal marks."""
        return Alignment(self._job, self._sides, (*self.mixed_marks, field))

    def check_scan(self, side: Side, scanned: ScanStats) -> None:
        """Check what only a side's rows can show.

        Raises:
            JobError: No row has a nested key.
            MixedMarksError: The scan read numbers that the rest of their field makes ambiguous.
        """
        check_marks(scanned.marks)
        for key, planned in zip(self.keys, self.plan.keys, strict=True):
            if scanned.rows and planned.may_be_missing(side) and planned.name not in scanned.keys_found:
                raise key.missing_error(self._sides[side], planned.sides[side].column)

    def _select_columns(self, job: CompareJob) -> list[str]:
        """List the columns that the job asks for. One that no row has is an error, since it is probably a typo."""
        pairs = self._names.pairs
        listed = list(pairs if job.fields is None else map(self._names.find, job.fields))
        if not any(contents.empty for contents in self._sides.values()):
            for name in listed:
                if all(contents.lacks(self._names.column(side, name)) for side, contents in self._sides.items()):
                    found = dict.fromkeys(self._sides["left"].found_names + self._sides["right"].found_names)
                    raise JobError(
                        f"The field {name!r} is listed, but no row of either side has it. {suggest(name, found)}"
                    )
        listed = [name for name in listed if name in pairs]
        keys = [key.column for key in self.keys if not key.inner]
        return list(dict.fromkeys(listed + keys if job.fields is None else keys + listed))

    def _build_plan(self, listed: list[str]) -> Plan:
        key_columns = {key.column for key in self.keys if not key.inner}
        columns: dict[str, ColumnPlan] = {}
        for name in listed:
            scope = self._rules.scope(name, is_key=name in key_columns)
            self._used_rules.update(clause.rank for clause in scope.here)
            if scope.ignored:
                continue
            side = None if name in key_columns else self._only_side(name)
            if side:
                self.one_sided[side].append(name)
            else:
                columns[name] = self._plan_column(name, f"c{len(columns)}", scope)
        keys = [
            self._plan_inner_key(key, f"k{n}") if key.inner else columns[key.column] for n, key in enumerate(self.keys)
        ]
        # A key whose column is not compared becomes a column, so that rows are still saved with their keys.
        bare = {plan.name: plan for key, plan in zip(self.keys, keys, strict=True) if key.column not in columns}
        return Plan(tuple((bare | columns).values()), tuple(keys), self._zone)

    def _only_side(self, name: str) -> Side | None:
        side, *others = self._names.pairs[name]
        return None if others or self._sides[OTHER[side]].is_open else side

    def _plan_column(self, name: str, field: str, scope: Scope) -> ColumnPlan:
        sides = self._coerce_sides(name, scope)
        stored = {side: own.column for side, own in sides.items() if own.stored}
        scope = sides["left"].scope
        if not any(self._sides[side].is_unread for side in SIDES if side not in stored):
            self._rules.check_types(name, stored.values(), scope)
        self._rules.check_tolerances(name, scope)
        if not scope.settings.mask:
            self._note_types_seen(
                name,
                {
                    side: self._sides[side].types_in(own)
                    for side, own in stored.items()
                    if own.kind is ColumnKind.DOCUMENT
                },
            )
        return ColumnPlan(name, field, sides, native_type(sides["left"].column, sides["right"].column, scope))

    def _plan_inner_key(self, key: Key, field: str) -> ColumnPlan:
        sides = self._coerce_sides(key.column, self._rules.scope(key.column, is_key=True), key.inner)
        for scope, segment in zip(sides["left"].scope.along(key.inner), key.inner, strict=False):
            if isinstance(segment, int) and scope.settings.sorts:
                raise JobError(f"The key {str(key)!r} is a position in a list whose order does not count. Use another.")
        return ColumnPlan(str(key), field, sides, None, key.inner)

    def _coerce_sides(self, name: str, scope: Scope, inner: Path = ()) -> dict[Side, ColumnSide]:
        """Plan the coercions of a column. A side that never has it gets the other side's column, filled with nulls."""
        stored = self._names.pairs.get(name, {})
        stand_in = next(iter(stored.values()), Column.document(name))
        columns = {side: stored.get(side, stand_in) for side in SIDES}
        if not any(self._may_hold_maps(side, column) for side, column in columns.items()):
            scope = Scope(tuple(clause for clause in scope.clauses if not clause.mid_name))
        coercions = Coercions(name, scope, self._zone, self.mixed_marks)
        for side, contents in self._sides.items():
            if side in stored:
                refuse_ciphertext(contents.label, stored[side], scope, inner)
            origin = _describe_origin(side, contents, name, stored.get(side))
            if origin:
                coercions.note((), origin)
        marked = {side: self._sides[side] for side in stored if self._sides[side].marked}
        coercions.decide(
            columns,
            {side: self._sides[side].types_in(columns[side]) for side in SIDES},
            {side: contents.some_sets.get(stored[side].name, ()) for side, contents in marked.items()},
        )
        self.coercions |= dict.fromkeys(coercions.notes)
        self.type_differences |= dict.fromkeys(coercions.type_differences)
        return {
            side: ColumnSide(
                replace(column, type=widen_floats(column.type, columns[OTHER[side]].type)),
                side in stored,
                scope.adding(coercions.clauses[side]),
                column,
                tuple(coercions.mark_changes[side]),
            )
            for side, column in columns.items()
        }

    def _may_hold_maps(self, side: Side, column: Column) -> bool:
        return bool(pa.types.is_nested(column.type)) or JsonType.MAP in self._sides[side].types_in(column)

    def _note_types_seen(self, name: str, seen: Mapping[Side, Collection[JsonType]]) -> None:
        types = {side: sorted(kind.name.lower() for kind in kinds) for side, kinds in seen.items()}
        if any(len(found) > 1 for found in types.values()) or len(set(map(tuple, types.values()))) > 1:
            self.types_seen[name] = types


def _describe_origin(side: Side, contents: Contents, name: str, column: Column | None) -> str | None:
    """Describe where a side's values come from, unless that is simply its column of this name."""
    if column is None:
        return None if contents.empty else f"no {side} row has this field, so it is null there"
    if column.name != name:
        return f"paired with the {side} column {column.name!r}, ignoring case"
    return contents.made_from and f"each {side} row is {contents.made_from}"
