"""Which settings hold at a path. The rules are carried down into a value one step at a time."""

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
"""The rank of what megadiff decides by itself, so that any rule overrides it."""
FIXED = 2**31
"""The rank of what no rule overrides."""

TOLERANCES = frozenset({"tolerance", "relative_tolerance", "time_tolerance"})
_REWRITES = frozenset({"ignore", "trim", "ignore_case", "empty_equals_null", "null_equals_missing", "time_precision"})
_INHERITED = _REWRITES | TOLERANCES


@dataclass(frozen=True)
class RuleSettings:
    """Those of a rule, and those that only coercions set."""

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
    """Respells one side's values as the other side spells them, before any rule reads them."""
    reader: TextReader | None = None
    """How this side's text is read, where the job's time zone alone does not say."""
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
        return self.unordered or self.match_by is not None


@dataclass(frozen=True)
class Clause:
    """Settings for whatever lies at a path from here. A rule's rank is its number, and the higher rank wins."""

    path: Path
    settings: Mapping[str, Any]
    rank: int
    mid_name: bool = False
    """It masks the rest of a name, as `id` is of `user_id`, and so says nothing of a value that is not a map."""

    def follow_aliases(self, step: Segment) -> list["Clause"]:
        """List the masks for a member whose name is another spelling of the start of this clause's path."""
        if not (self.path and self.settings.get("mask")):
            return []
        exact = Rest(self.path[1:]) if segment_matches(self.path[0], step) else None
        rests = (rest for rest in follow(self.path, step) if rest != exact)
        return [Clause(rest.path, {"mask": True}, self.rank, rest.mid_name) for rest in rests]


@dataclass(frozen=True)
class Scope:
    """The clauses that bear on one value and on what it holds, in the order of their ranks."""

    clauses: tuple[Clause, ...] = ()

    def adding(self, clauses: Iterable[Clause]) -> "Scope":
        return Scope(tuple(sorted([*self.clauses, *clauses], key=lambda clause: clause.rank)))

    def without_tolerances(self) -> "Scope":
        """Drop every tolerance, and keep the other settings."""
        kept = ({name: value for name, value in own.settings.items() if name not in TOLERANCES} for own in self.clauses)
        return Scope(tuple(replace(own, settings=settings) for own, settings in zip(self.clauses, kept, strict=True)))

    def with_sorted_lists(self) -> "Scope":
        """Make order count in no row at the paths that hold a set in some."""
        some_sets = (clause for clause in self.clauses if "some_sets" in clause.settings)
        return self.adding(replace(clause, settings={"unordered": True}) for clause in some_sets)

    @cached_property
    def settings(self) -> RuleSettings:
        return RuleSettings(**{name: value for clause in self.here for name, value in clause.settings.items()})

    @property
    def here(self) -> list[Clause]:
        return [clause for clause in self.clauses if not clause.path]

    @property
    def inside(self) -> list[Clause]:
        return [clause for clause in self.clauses if clause.path]

    @property
    def ignored(self) -> bool:
        """Whether the whole value is left out. A later rule can take a part of it back in."""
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
        return self.settings.mask or any(clause.settings.get("mask") for clause in self.inside)

    def drops_null(self, member: "Scope") -> bool:
        """Whether a member of this map is the same when null as when missing."""
        return self.settings.struct or member.settings.null_equals_missing

    def enter(self, step: Segment) -> "Scope":
        """The scope of a member. A wildcard stands for the members that no clause names."""
        clauses = []
        for clause in self.clauses:
            clauses += clause.follow_aliases(step)
            if clause.path and segment_matches(clause.path[0], step):
                clauses.append(replace(clause, path=clause.path[1:], mid_name=False))
            elif not clause.path and (inherited := clause.settings.keys() & _INHERITED):
                clauses.append(replace(clause, settings={name: clause.settings[name] for name in inherited}))
        return Scope(tuple(clauses))

    def find_aliases(self, members: Members) -> list[str]:
        """List the keys of some maps that are other spellings of a masked name."""
        masks = [clause for clause in self.inside if clause.settings.get("mask")]
        if not any(isinstance(step, str) for clause in masks for step in clause.path):
            return []
        return [key for key in list_keys(members) if any(clause.follow_aliases(key) for clause in masks)]

    def at(self, path: Path) -> "Scope":
        return reduce(Scope.enter, path, self)

    def along(self, path: Path) -> list["Scope"]:
        """This scope, and that after each step."""
        return list(accumulate(path, Scope.enter, initial=self))

    def branches(
        self, others: Wildcard, members_at: Callable[[Segment], Flags], also: Iterable[str] = ()
    ) -> Iterator[tuple[Flags, "Scope"]]:
        """Divide the members of maps (`KEY`) or of lists (`ITEM`) into groups that share a scope.

        Each key in `also` gets a group too, though no clause names it.
        """
        rest = members_at(others)
        for step in dict.fromkeys([*(clause.path[0] for clause in self.inside), *also]):
            if step is not others and segment_matches(others, step):
                named = members_at(step)
                rest = rest & ~named
                yield named, self.enter(step)
        yield rest, self.enter(others)
