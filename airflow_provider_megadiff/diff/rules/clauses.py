"""Compile a job's rules into clauses, and reject the rules that cannot apply."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from airflow_provider_megadiff.diff.rules.scope import FIXED, TOLERANCES, Clause, Scope
from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.spec.compare import CompareJob, Rule
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.values.aliases import add_renamed, fold, split_words
from airflow_provider_megadiff.values.fields import has_wildcard
from airflow_provider_megadiff.values.parse.time_formats import check_patterns
from airflow_provider_megadiff.values.paths import Path, Wildcard, format_path, overlap, parse_path
from airflow_provider_megadiff.values.schema import Column, ColumnKind, path_among
from airflow_provider_megadiff.values.time.iso import time_kind
from airflow_provider_megadiff.values.type_names import format_type
from airflow_provider_megadiff.values.types import is_list, is_number, types_at, walk


def _holds(test: Callable[[pa.DataType], object]) -> Callable[[pa.DataType], bool]:
    return lambda data_type: any(test(inner) or inner == pa.null() for _, inner in walk(data_type))


_TIMES = _holds(lambda data_type: time_kind(data_type) or data_type == pa.string())
_NEEDS: dict[str, tuple[str, Callable[[pa.DataType], bool]]] = {
    "trim": ("string", _holds(pa.types.is_string)),
    "ignore_case": ("string", _holds(pa.types.is_string)),
    "time_precision": ("time", _TIMES),
    "time_tolerance": ("time", _TIMES),
    "unordered": ("list", is_list),
    "match_by": ("list", is_list),
    "tolerance": ("number", _holds(is_number)),
    "relative_tolerance": ("number", _holds(is_number)),
}


class InapplicableRuleError(JobError):
    """A rule does not suit this table, though it may suit another.

    Attributes:
        path: The rule's path, as the job has it.
        settings: The settings that cannot apply. If there are none, the table lacks the rule's column.
    """

    path: str
    settings: Collection[str]


@dataclass(frozen=True)
class Rules:
    """A job's rules in order, followed by its `ignore` paths. The path of each clause starts with a column."""

    texts: tuple[str, ...]
    clauses: tuple[Clause, ...]
    masks: tuple[Clause, ...] = ()
    """Implicit masks: the protected paths, and the masked paths under the names that they had before a rename."""

    @classmethod
    def of(cls, job: CompareJob, locate: Callable[[str], Path]) -> "Rules":
        """Compile the rules of a job. `locate` parses a path and resolves its column name."""
        rules = job.all_rules
        clauses = (_compile_rule(rule, locate(rule.path), rank) for rank, rule in enumerate(rules))
        return cls(tuple(rule.path for rule in rules), tuple(clauses))

    def scope(self, name: str, *, is_key: bool = False) -> Scope:
        """Return the clauses that apply to a column. The path `*` does not apply to keys."""
        clauses = (clause for clause in self.clauses if not (is_key and clause.path[0] is Wildcard.KEY))
        return Scope(tuple(clauses)).adding(self.masks).enter(name)

    def with_masks(self, sources: Iterable[Source], columns: Collection[Column]) -> "Rules":
        """Add masks for what either side protects, under every name that it has on either side."""
        names = [column.name for column in columns]
        renames = [(column.original_name, column.name) for column in columns if column.original_name]
        protected: list[Path] = [(column.name, *path) for column in columns for path in column.protected]
        for source in sources:  # a side without rows has no column to carry its `protect`
            renames += source.rename.items()
            protected += [path_among(text, [*names, *source.rename, text]) for text in source.protect]
        ranked = [(FIXED, path) for path in protected]
        ranked += [(clause.rank, clause.path) for clause in self.clauses if clause.settings.get("mask")]
        masks = [
            Clause(path, {"mask": True}, rank)
            for rank, listed in ranked
            for path in add_renamed([listed, *_list_flattened(listed, columns)], renames)
            if rank == FIXED or path != listed
        ]
        return replace(self, masks=tuple(masks))

    def refuse(self, clause: Clause, cause: str) -> JobError:
        """Build the error for a rule that cannot apply."""
        return JobError(f"The rule for {self.texts[clause.rank]!r} {cause}")

    def _refuse_here(self, clause: Clause, cause: str, settings: Collection[str] = ()) -> InapplicableRuleError:
        error = InapplicableRuleError(str(self.refuse(clause, cause)))
        error.path, error.settings = self.texts[clause.rank], settings
        return error

    def check_names(self, known: Collection[str]) -> None:
        """Reject the rules that name an unknown column."""
        for clause in self.clauses:
            name = clause.path[0]
            if isinstance(name, str) and name not in known:
                raise self._refuse_here(clause, f"matches nothing: there is no column {name!r}. {suggest(name, known)}")

    def check_keys(self, keys: Sequence[Path]) -> None:
        """Reject the rules that ignore a key or put a tolerance on it, and tolerances in a job without keys."""
        for clause in self.clauses:
            if clause.settings.keys() & TOLERANCES and not keys:
                cause = "has a tolerance, which needs pairs of rows. Give the job 'keys'."
                raise self._refuse_here(clause, cause, TOLERANCES)
        for key in keys:
            name, inner, shown = str(key[0]), key[1:], format_path(key)
            ignored = self.scope(name, is_key=True).at(inner).settings.ignore  # a later rule may include it again
            for clause, path in self._clauses_naming(name):
                if not overlap(path, inner):
                    continue
                if clause.settings.get("ignore") and (ignored or len(path) > len(inner)):
                    raise self.refuse(
                        clause, f"ignores the key {shown!r}. Remove the rule, or give the job other 'keys'."
                    )
                if clause.settings.keys() & TOLERANCES and len(path) >= len(inner):
                    raise self.refuse(clause, f"puts a tolerance on the key {shown!r}. Keys must be equal.")

    def check_tolerances(self, name: str, scope: Scope) -> None:
        """Reject tolerances on masked values and unordered lists. `scope` includes the column's sets and masks."""
        for clause, path in self._clauses_naming(name):
            if not clause.settings.keys() & TOLERANCES:
                continue
            for outer in scope.along(path):
                if outer.settings.mask:
                    raise self.refuse(
                        clause, "puts a tolerance on a masked or protected value, which is only compared for equality."
                    )
                if outer.settings.unordered and not outer.settings.match_by:
                    raise self.refuse(
                        clause, "puts a tolerance on an unordered list or a set. Pair its elements with 'match_by'."
                    )

    def check_types(self, name: str, columns: Collection[Column], scope: Scope) -> None:
        """Reject the rules that do not fit the declared types. Documents declare no types, so any rule fits them."""
        if not columns or any(column.kind is ColumnKind.DOCUMENT for column in columns):
            return
        declared = [column.type for column in columns]
        if all(column.kind is ColumnKind.UNTYPED for column in columns):
            declared.append(pa.float64())  # a tolerance reads their cells as numbers
        for clause, path in self._clauses_naming(name):
            overlapping = [other for other in scope.clauses if overlap(other.path, path)]
            readings = [other for other in overlapping if other.settings.get("as_")]
            in_json = any(other.settings["as_"] == "json" and len(other.path) < len(path) for other in readings)
            if in_json or _has_null_type(declared, path):
                continue
            types = [found for data_type in declared for found in types_at(data_type, path)]
            for other in overlapping:
                if other.settings.get("split") and len(other.path) <= len(path):
                    types += types_at(pa.list_(pa.string()), path[len(other.path) :])
            if not types:
                held = " and ".join(dict.fromkeys(format_type(column.type) for column in columns))
                cure = "Fix the path, or read JSON text with 'as: json'."
                raise self.refuse(clause, f"matches nothing: the column holds {held}. {cure}")
            if not readings:
                self._check_split(clause, declared, path)
                self._check_settings(clause, types)

    def _check_split(self, clause: Clause, declared: list[pa.DataType], path: Path) -> None:
        types = [found for data_type in declared for found in types_at(data_type, path)]
        if clause.settings.get("split") and types and pa.string() not in types:
            held = format_type(types[0])
            raise self.refuse(clause, f"has 'split', which needs a string, but the path holds {held}. Remove it.")

    def _check_settings(self, clause: Clause, types: list[pa.DataType]) -> None:
        for setting, (needed, fits) in _NEEDS.items():
            if clause.settings.get(setting, False) is not False and not any(map(fits, types)):
                cause = f"has {setting!r}, which needs a {needed}, but the path holds {format_type(types[0])}."
                raise self.refuse(clause, f"{cause} Remove it, or add 'as'.")
        match_by = clause.settings.get("match_by")
        if match_by:
            label = (Wildcard.ITEM, *parse_path(match_by))
            if not (_has_null_type(types, label) or any(types_at(data_type, label) for data_type in types)):
                held = format_type(next(filter(is_list, types)).value_type)
                raise self.refuse(clause, f"matches elements by {match_by!r}, but they hold {held}. Fix the name.")

    def _clauses_naming(self, name: str) -> Iterator[tuple[Clause, Path]]:
        """Yield the rules that name a column, each with its path inside it. Rules for `*` are never rejected."""
        return ((clause, clause.path[1:]) for clause in self.clauses if clause.path[0] == name)


def _list_flattened(path: Path, columns: Collection[Column]) -> Iterator[Path]:
    """Yield the columns that flatten a masked map which only one side has, as `address_city` does for `address`."""
    counts = Counter(fold(column.name) for column in columns)
    holders = [column for column in columns if column.name == path[0] and counts[fold(column.name)] == 1]
    if not any(column.kind is ColumnKind.DOCUMENT or pa.types.is_nested(column.type) for column in holders):
        return
    start = [word for segment in path if isinstance(segment, str) for word in split_words(segment)]
    for column in columns:
        if counts[fold(column.name)] == 1 and split_words(column.name)[: len(start)] == start and column not in holders:
            yield (column.name,)


def _has_null_type(types: Sequence[pa.DataType], path: Path) -> bool:
    """Check for the null type along a path. A data frame gives it to any empty column, so it fits every rule."""
    return any(pa.null() in types_at(each, path[:depth]) for each in types for depth in range(len(path) + 1))


def _compile_rule(rule: Rule, path: Path, rank: int) -> Clause:
    if not isinstance(path[0], str) and path[0] is not Wildcard.KEY:
        raise JobError(f"The path {rule.path!r} must start with the name of a column, or with *.")
    if rule.match_by is not None and has_wildcard(parse_path(rule.match_by)):
        raise JobError(f"'match_by' must name one field of an element, but {rule.match_by!r} has a wildcard.")
    if rule.format:
        check_patterns([rule.format])
    return Clause(path, {name: value for name, value in rule if value is not None and name != "path"}, rank)
