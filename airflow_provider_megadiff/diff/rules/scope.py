"""Work out which rule settings apply at a path, by following the rules into a value one segment at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property, reduce
from itertools import accumulate
from typing import Any

from airflow_provider_megadiff.spec.source import EpochUnit
from airflow_provider_megadiff.values.aliases import Rest, follow, list_keys
from airflow_provider_megadiff.values.arrays import Flags, Transform
from airflow_provider_megadiff.values.json.documents import Members
from airflow_provider_megadiff.values.parse import TextReader
from airflow_provider_megadiff.values.paths import Path, Segment, Wildcard, segment_matches

IMPLIED = -1
"""The rank of automatic coercions, which any rule overrides."""
FIXED = 2**31
"""The rank of settings that no rule can override."""

TOLERANCES = frozenset({"tolerance", "relative_tolerance", "time_tolerance"})
_REWRITES = frozenset({"ignore", "trim", "ignore_case", "empty_equals_null", "null_equals_missing", "time_precision"})
_INHERITED = _REWRITES | TOLERANCES


@dataclass(frozen=True)
class RuleSettings:
    """The settings in effect at one path: those of `Rule`, followed by those that only coercions set."""

    ignore: bool = False
    as_: str | None = None
    format: str | None = None
    unit: EpochUnit | None = None
    split: str | None = None
    trim: bool = False
    ignore_case: bool = False
    empty_equals_null: bool = False
    null_equals_missing: bool = False
    time_precision: str | None = None
    unordered: bool = False
    match_by: str | None = None
    mask: bool = False
    tolerance: Decimal | None = None
    relative_tolerance: Decimal | None = None
    time_tolerance: Decimal | None = None
    read: Transform | None = None
    """Converts one side's values to the other side's representation, before any rule applies."""
    reader: TextReader | None = None
    """How to parse this side's text, if that takes more than the job's time zone."""
    marks_field: str | None = None
    """The name under which decimal marks are counted, for text that is read as numbers without a `decimal_mark`."""
    may_be_whole: bool = False
    """The other side's numbers have no declared type, so only the values tell whether they are whole."""
    struct: bool = False
    """One side cannot tell a null member of this map from a missing one."""
    some_sets: bool = False
    """Some rows hold a set here and others a list. Order counts in a pair of rows where neither holds a set."""

    @property
    def sorts(self) -> bool:
        """Whether a list's elements are sorted before they are compared."""
        return self.unordered or self.match_by is not None


@dataclass(frozen=True)
class Clause:
    """Settings for the values at a path, relative to the current value.

    A rule's rank is its index, and the higher rank wins.
    """

    path: Path
    settings: Mapping[str, Any]
    rank: int
    mid_name: bool = False
    """Whether it masks the rest of a name, such as `id` in `user_id`. It then applies only inside maps."""

    def follow_aliases(self, segment: Segment) -> list["Clause"]:
        """List the masks for a member whose name is a variant of the start of this clause's path."""
        if not (self.path and self.settings.get("mask")):
            return []
        exact = Rest(self.path[1:]) if segment_matches(self.path[0], segment) else None
        rests = (rest for rest in follow(self.path, segment) if rest != exact)
        return [Clause(rest.path, {"mask": True}, self.rank, rest.mid_name) for rest in rests]


@dataclass(frozen=True)
class Scope:
    """The clauses that apply to one value and to everything inside it, sorted by rank."""

    clauses: tuple[Clause, ...] = ()

    def adding(self, clauses: Iterable[Clause]) -> "Scope":
        """Return a scope with these clauses added."""
        return Scope(tuple(sorted([*self.clauses, *clauses], key=lambda clause: clause.rank)))

    def without_tolerances(self) -> "Scope":
        """Drop every tolerance, and keep the other settings."""
        kept = ({name: value for name, value in own.settings.items() if name not in TOLERANCES} for own in self.clauses)
        return Scope(tuple(replace(own, settings=settings) for own, settings in zip(self.clauses, kept, strict=True)))

    def with_sorted_lists(self) -> "Scope":
        """Return a scope that ignores order in every row, at the paths that hold a set in some rows."""
        some_sets = (clause for clause in self.clauses if "some_sets" in clause.settings)
        return self.adding(replace(clause, settings={"unordered": True}) for clause in some_sets)

    @cached_property
    def settings(self) -> RuleSettings:
        """The settings for this value itself."""
        return RuleSettings(**{name: value for clause in self.here for name, value in clause.settings.items()})

    def find_rule(self, *settings: str) -> int | None:
        """Return the rank of the job's last rule that gives this value one of these settings, if any does."""
        ranks = [clause.rank for clause in self.here if not clause.settings.keys().isdisjoint(settings)]
        return ranks[-1] if ranks and IMPLIED < ranks[-1] < FIXED else None

    @property
    def here(self) -> list[Clause]:
        """The clauses for this value itself."""
        return [clause for clause in self.clauses if not clause.path]

    @property
    def inside(self) -> list[Clause]:
        """The clauses for paths inside this value."""
        return [clause for clause in self.clauses if clause.path]

    @property
    def ignored(self) -> bool:
        """Whether the whole value is ignored. It is not if a later rule includes a part of it again."""
        if not self.settings.ignore:
            return False
        rank = max(clause.rank for clause in self.here if "ignore" in clause.settings)
        return not any(clause.rank > rank and clause.settings.get("ignore") is False for clause in self.inside)

    @property
    def rewrites_members(self) -> bool:
        """Whether anything inside the value may have to change before it is compared."""
        inherited = any(getattr(self.settings, name) for name in _REWRITES)
        return inherited or any(clause.settings.keys() - TOLERANCES for clause in self.inside)

    @property
    def masks_any(self) -> bool:
        """Whether the value, or any part of it, is masked."""
        return self.settings.mask or any(clause.settings.get("mask") for clause in self.inside)

    def drops_null(self, member: "Scope") -> bool:
        """Check whether a null member of this map equals a missing one."""
        return self.settings.struct or member.settings.null_equals_missing

    def enter(self, segment: Segment) -> "Scope":
        """Return the scope of a member. A wildcard stands for the members that no clause names."""
        clauses = []
        for clause in self.clauses:
            clauses += clause.follow_aliases(segment)
            if clause.path and segment_matches(clause.path[0], segment):
                clauses.append(replace(clause, path=clause.path[1:], mid_name=False))
            elif not clause.path:
                inherited = {name: value for name, value in clause.settings.items() if name in _INHERITED}
                if inherited:
                    clauses.append(replace(clause, settings=inherited))
        return Scope(tuple(clauses))

    def find_aliases(self, members: Members) -> list[str]:
        """List the keys of some maps that are variants of a masked name."""
        masks = [clause for clause in self.inside if clause.settings.get("mask")]
        if not any(isinstance(segment, str) for clause in masks for segment in clause.path):
            return []
        return [key for key in list_keys(members) if any(clause.follow_aliases(key) for clause in masks)]

    def at(self, path: Path) -> "Scope":
        """Return the scope at a path inside this value."""
        return reduce(Scope.enter, path, self)

    def along(self, path: Path) -> list["Scope"]:
        """List this scope, and the scope after each segment of a path."""
        return list(accumulate(path, Scope.enter, initial=self))

    def branches(
        self, others: Wildcard, members_at: Callable[[Segment], Flags], also: Iterable[str] = ()
    ) -> Iterator[tuple[Flags, "Scope"]]:
        """Divide the members of maps (`KEY`) or of lists (`ITEM`) into groups that share a scope.

        Each key in `also` gets a group too, though no clause names it.
        """
        rest = members_at(others)
        for segment in dict.fromkeys([*(clause.path[0] for clause in self.inside), *also]):
            if segment is not others and segment_matches(others, segment):
                named = members_at(segment)
                rest = rest & ~named
                yield named, self.enter(segment)
        yield rest, self.enter(others)
