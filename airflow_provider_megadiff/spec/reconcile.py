"""A reconcile job: two sets of tables, which of them to compare, and what needs saying about any of them."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any, Self, get_args

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.base import Location, Names, Spec, as_list, given_settings, is_database_url
from airflow_provider_megadiff.spec.compare import CompareJob, Method, Recheck, Rule, Share
from airflow_provider_megadiff.spec.job import Job
from airflow_provider_megadiff.spec.overlap import reads
from airflow_provider_megadiff.spec.reconcile_summary import StructureKind
from airflow_provider_megadiff.spec.registry import SOURCES, AnySource, expand_source
from airflow_provider_megadiff.spec.result_files import SUMMARY_FILE
from airflow_provider_megadiff.spec.source import Instant, Source, TimeZone
from airflow_provider_megadiff.spec.steps import KeyringRef
from airflow_provider_megadiff.spec.store import CatalogSpec
from airflow_provider_megadiff.spec.summary import SIDES

_OF_THE_WHOLE_JOB = (*Job.model_fields, "out", "out_conn_id")


class TableSet(Spec):
    """One side of a reconciliation. A job writes it as a source without its table, plus a `schema` or a `prefix`."""

    source: AnySource
    """The settings that all the tables share. Its own table is only a stand-in."""
    scope: str | None = None
    """The schema or prefix, if only a part of the store is meant."""

    @property
    def catalog(self) -> CatalogSpec:
        """How the store lists its tables."""
        assert self.source.catalog is not None
        return self.source.catalog

    def build_source(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Lay one table's settings over the shared ones. Settings with a `type` are a whole source by themselves."""
        if "type" in settings:
            return dict(settings)
        shared = given_settings(self.source)
        if self.names_table(settings):
            shared = {name: value for name, value in shared.items() if name not in self.catalog.table_settings}
        return shared | dict(settings)

    def names_table(self, settings: Mapping[str, Any]) -> bool:
        """Tell whether one table's settings say by themselves what to read."""
        return any(name in settings for name in ("type", *self.catalog.table_settings))

    @model_serializer
    def _flatten(self) -> dict[str, Any]:
        shared = {name: value for name, value in self.source.settings().items() if name not in self.catalog.stand_in}
        return shared | ({str(self.catalog.scope_setting): self.scope} if self.scope else {})


def expand_side(side: object) -> object:
    """Turn a database URL into settings. Anything else is returned as it is."""
    if isinstance(side, str) and is_database_url(side):
        return {"type": "sql", "url": side}
    return side


def _parse_side(side: object) -> object:
    if isinstance(side, TableSet):
        return side
    given = expand_source(expand_side(side))
    if isinstance(given, Source):
        given = given_settings(given)
    settings = dict(given) if isinstance(given, Mapping) else {}
    kind = SOURCES.find(str(settings.get("type")))
    if kind is None:
        return SOURCES.validate(settings)  # it says what is wrong with the type
    if kind.catalog is None:
        raise ValueError(f"a {settings['type']!r} source has no list of tables. Name a database or a folder.")
    for name in kind.catalog.table_settings:
        if name in settings and kind.catalog.stand_in:
            raise ValueError(f"a side is many tables, so it has no {name!r}. Use 'include', or set it under 'tables'.")
    scope = settings.pop(kind.catalog.scope_setting, None)
    if scope == "":
        raise ValueError(f"{kind.catalog.scope_setting!r} is empty. Leave it out to compare every table.")
    return {"source": SOURCES.validate(settings | dict(kind.catalog.stand_in)), "scope": scope}


def _parse_kinds(kinds: object) -> object:
    """Let true stand for every kind, and false for none. A template gives them as text."""
    return {"true": get_args(StructureKind), "false": ()}.get(str(kinds).lower(), as_list(kinds))


AnyTableSet = Annotated[TableSet, BeforeValidator(_parse_side)]


class ReconcileJob(Job):
    """Compare every table of two databases or folders."""

    left: AnyTableSet
    right: AnyTableSet
    include: Annotated[Names, Field(min_length=1)] | None = None
    """Globs for the tables to compare, in any letter case. The default is all."""
    exclude: Names = ()
    tables: dict[str, dict[str, Any]] = {}  # noqa: RUF012 - pydantic copies defaults
    """For some tables, any settings of a comparison. `rules`, `ignore` and `protect` add, and the others replace."""
    ignore: Names = ()
    rules: tuple[Rule, ...] = ()
    """Like `ignore`, each applies to the tables that have its column."""
    keyring: KeyringRef | None = None
    timezone: TimeZone = "UTC"
    now: Instant | None = None
    count_only: bool = False
    method: Method = "rows"
    max_differing_rows: NonNegativeInt | None = None
    max_differing_share: Share | None = None
    recheck: Recheck | None = None
    fail_on_structure: Annotated[tuple[StructureKind, ...], BeforeValidator(_parse_kinds)] = ()
    """The differences of structure that make a table differ. The others are only reported."""
    max_tables: PositiveInt = 4
    """How many tables are compared at once."""
    max_connections: Annotated[int, Field(ge=3)] = 24
    """How many database connections are open at once, on both sides together."""
    out: Location | None = None
    out_conn_id: str | None = None
    resume: bool = False
    """Keep the result of each table that finished in `out` under the same settings."""
    junit: Location | None = None
    """A file for the result as JUnit XML."""

    def selects(self, name: str) -> bool:
        """Tell whether `include` and `exclude` leave a table in."""
        return (self.include is None or matches_any(name, self.include)) and not matches_any(name, self.exclude)

    @field_validator("tables")
    @classmethod
    def _check_tables(cls, tables: dict[str, dict[str, Any]], info: ValidationInfo) -> dict[str, dict[str, Any]]:
        """Check each table's settings now, so that a typo stops the job before any row is read."""
        if not all(side in info.data for side in SIDES):
            return tables
        checked = {}
        for name, settings in tables.items():
            try:
                checked[name] = _parse_table(settings, info.data)
            except JobError as error:
                raise ValueError(f"{name}: {error}") from None
        return checked

    @model_validator(mode="after")
    def _check_out(self) -> Self:
        for side in SIDES:
            if self.out and reads(getattr(self, side).source, f"{self.out}/{SUMMARY_FILE}"):
                raise ValueError(f"'out' would put results among the tables of the {side} side. Name another folder.")
        return self


def matches_any(name: str, globs: tuple[str, ...]) -> bool:
    """Tell whether a table's name is one of the globs or matches one, in any letter case."""
    folded = name.casefold()
    return any(folded == glob.casefold() or fnmatchcase(folded, glob.casefold()) for glob in globs)


def _parse_table(settings: Mapping[str, Any], sets: Mapping[str, TableSet]) -> dict[str, Any]:
    """Validate one table's settings as a comparison's, and return just those, parsed."""
    for name in _OF_THE_WHOLE_JOB:
        if name in settings:
            raise JobError(f"{name!r} is a setting of the whole job. Move it there.")
    own = {side: settings.get(side, {}) for side in SIDES}
    for side, given in own.items():
        if not isinstance(given, Mapping):
            raise JobError(f"{side}: this needs settings by name, as in {{table: ...}}.")
    sources: dict[str, Any] = {side: sets[side].build_source(own[side]) for side in SIDES}
    job = CompareJob(**{**settings, **sources})
    parsed = {name: getattr(job, name) for name in settings}
    return parsed | {side: {name: getattr(getattr(job, side), name) for name in own[side]} for side in SIDES}
