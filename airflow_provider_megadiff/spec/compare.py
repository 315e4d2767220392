"""A compare job: two sources, the keys that pair their rows, and the rules that loosen equality."""

import posixpath
import re
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, model_validator

from airflow_provider_megadiff.spec.base import Location, Names, Spec
from airflow_provider_megadiff.spec.job import Job
from airflow_provider_megadiff.spec.limits import MAX_RECHECKED_KEYS
from airflow_provider_megadiff.spec.overlap import reads
from airflow_provider_megadiff.spec.registry import AnySource
from airflow_provider_megadiff.spec.result_files import REPORT_FILE, SUMMARY_FILE
from airflow_provider_megadiff.spec.source import EpochUnit, Instant, TimeZone
from airflow_provider_megadiff.spec.steps import KeyringRef
from airflow_provider_megadiff.spec.summary import SIDES, TABLES

Bound = Annotated[Decimal, Field(ge=0, max_digits=60)]
Method = Literal["rows", "digest"]
ReadAs = Literal["number", "boolean", "timestamp", "string", "json", "bytes", "uuid"]


def _read_percentage(share: object) -> object:
    """Read "5%" as 0.05, and leave any other value as it is."""
    found = re.fullmatch(r"\s*([0-9]*\.?[0-9]+)\s*%\s*", share) if isinstance(share, str) else None
    return Decimal(found[1]) / 100 if found else share


Share = Annotated[Decimal, Field(ge=0, le=1), BeforeValidator(_read_percentage)]


class Rule(Spec):
    """How the values at `path` are compared. Settings apply in this order; for one setting, the later rule wins."""

    path: str
    ignore: bool | None = None
    as_: ReadAs | None = Field(default=None, alias="as")
    format: str | None = None
    unit: EpochUnit | None = None
    split: str | None = Field(default=None, min_length=1)
    trim: bool | None = None
    ignore_case: bool | None = None
    empty_equals_null: bool | None = None
    null_equals_missing: bool | None = None
    time_precision: Literal["s", "ms", "us"] | None = None
    unordered: bool | None = None
    match_by: str | None = None
    mask: bool | None = None
    tolerance: Bound | None = None
    relative_tolerance: Bound | None = None
    time_tolerance: Bound | None = None

    @model_validator(mode="after")
    def _refuse_empty_rule(self) -> Self:
        if all(value is None for name, value in self if name != "path"):
            raise ValueError(f"the rule for {self.path!r} has no setting. Add one, such as 'ignore: true'.")
        if (self.format or self.unit) and self.as_ != "timestamp":
            raise ValueError("'format' and 'unit' say how to read a timestamp. Add 'as: timestamp'.")
        if self.split and self.as_:
            raise ValueError(f"'split' makes a list. Put 'as' in a rule for its elements, {self.path + '[*]'!r}.")
        return self


class Recheck(Spec):
    """Fetch the differing keys again from live tables, so that a row changed during the scan is not reported."""

    delay: Annotated[float, Field(ge=0, le=3600)] = 5
    """Seconds to wait first."""
    max_keys: Annotated[int, Field(ge=1, le=MAX_RECHECKED_KEYS)] = 1000
    """With more differing rows than this, nothing is fetched again."""


class CompareJob(Job):
    """Compare two sources."""

    left: AnySource
    right: AnySource
    keys: Names | None = None
    """Paths that pair rows. The default is either side's tagged primary key; an empty list means no key."""
    fields: Names | None = None
    ignore: Names = ()
    rules: tuple[Rule, ...] = ()
    keyring: KeyringRef | None = None
    timezone: TimeZone = "UTC"
    now: Instant | None = None
    """The time that the steps of both sources see. The default is the start of the run."""
    allow_empty: Literal["rows"] | bool = False
    """Whether two empty sides may match. True also lets rows match in which no column is compared."""
    count_only: bool = False
    method: Method = "rows"
    """With "digest", only the rows that the stores cannot show to be equal are fetched."""
    max_differing_rows: NonNegativeInt | None = None
    max_differing_share: Share | None = None
    recheck: Recheck | None = None
    out: Location | None = None
    out_conn_id: str | None = None

    @property
    def all_rules(self) -> list[Rule]:
        """The rules, followed by one for each path in `ignore`."""
        return [*self.rules, *(Rule(path=path, ignore=True) for path in self.ignore)]

    @model_validator(mode="after")
    def _refuse_empty_fields(self) -> Self:
        """Refuse an empty list, as from a template that found no names: the job would match on its keys alone."""
        if self.fields == ():
            raise ValueError(
                "'fields' is empty, so no value would be compared. Leave it out to compare every column, "
                """or set ignore: "*" to compare the keys alone."""
            )
        return self

    @model_validator(mode="after")
    def _check_out_is_apart(self) -> Self:
        written = [SUMMARY_FILE, REPORT_FILE, *(f"{table}/part-*.parquet" for table in TABLES)] if self.out else []
        for side in SIDES:
            if any(reads(getattr(self, side), posixpath.join(self.out or "", name)) for name in written):
                raise ValueError(f"'out' would put results among the files of the {side} source. Name another folder.")
        return self
