"""The settings that every source has."""

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime
from os import PathLike
from typing import Annotated, Any, ClassVar, Literal, Protocol, Self, TypeAlias
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, model_validator

from airflow_provider_megadiff.secrets import is_signed_url
from airflow_provider_megadiff.spec.base import Names, Spec
from airflow_provider_megadiff.spec.step import Steps
from airflow_provider_megadiff.spec.store import CatalogSpec, StoreSpec

EpochUnit = Literal["s", "ms", "us", "ns"]
DecimalMark = Literal[".", ","]

_OFFSET = re.compile(r"[+-](?:[01][0-9]|2[0-3]):[0-5][0-9]")


def _check_time_zone(name: str) -> str:
    if _OFFSET.fullmatch(name):
        return name
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        cure = "Use an IANA name, such as 'Europe/Berlin', or an offset, such as '+05:30'."
        raise ValueError(f"unknown time zone {name!r}. {cure}") from None
    return name


def parse_instant(value: object) -> datetime:
    """Read a date or a time, or its ISO 8601 text, as a time in UTC. One without a zone is in UTC already."""
    # Through text, so that a bare number is refused and not taken for an epoch in a guessed unit.
    try:
        moment = datetime.fromisoformat(value.isoformat() if isinstance(value, date) else str(value))
    except ValueError:
        raise ValueError(f"{value!r} is not an ISO 8601 date or time, such as 2024-05-01T00:00:00Z.") from None
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


TimeZone = Annotated[str, AfterValidator(_check_time_zone)]
"""An IANA name, or a fixed offset such as +05:30."""
Instant = Annotated[datetime, BeforeValidator(parse_instant)]


class Window(Spec):
    """The rows whose `field` lies in [start, end). Bounds without a zone are in UTC."""

    field: str
    start: Instant
    end: Instant
    unit: EpochUnit | None = None
    """What a numeric field counts since 1970."""
    timezone: TimeZone = "UTC"
    """The zone of the field's dates and zoneless times."""

    @model_validator(mode="after")
    def _refuse_empty(self) -> Self:
        if self.start >= self.end:
            raise ValueError(
                f"the window from {self.start.isoformat()} to {self.end.isoformat()} is empty: start must come before "
                'end. In Airflow, schedule="@daily" gives intervals of zero length; use CronDataIntervalTimetable.'
            )
        return self


class Source(StoreSpec):
    """Where rows come from. `rename` applies first, then `protect` and `window`, and then `steps`."""

    rename: dict[str, str] = {}  # noqa: RUF012 - pydantic copies defaults
    protect: Names = ()
    window: Window | None = None
    steps: Steps = ()

    extensions: ClassVar[tuple[str, ...]] = ()
    """The file extensions by which a bare path gets this type, in lower case and with the dot."""
    marker: ClassVar[str | None] = None
    """A file or folder, such as "_delta_log", by which a bare path to the folder that holds it gets this type."""
    repair_opener: ClassVar[str]
    """With `Capability.REPAIR`, the function that returns the `RepairTarget`, as "module:function"."""
    reads_when_opened: ClassVar[bool] = False
    """Whether to open it reads all its rows, which it may be able to give only once."""
    keeps_tags: ClassVar[bool] = False
    """Whether the store can itself say that a field is protected. A comparison opens such a side first."""
    keeps_window: ClassVar[bool] = False
    """Whether the store can itself say which window its rows were loaded for."""
    required_engine: ClassVar[str | None] = None
    """The only engine that can read this source. That engine opens it, so it needs no `opener`."""
    catalog: ClassVar[CatalogSpec | None] = None
    """How the store lists its tables, if it can."""

    @classmethod
    def from_object(cls, value: object) -> Self | None:
        """Build the source that a Python object, such as a data frame, stands for. Return None for other objects."""
        return None

    def excludes(self, name: str) -> bool:
        """Tell whether the source leaves out a file or folder, given its path below the folder of `location`."""
        return False

    @property
    def envelope_fields(self) -> Mapping[str, str] | None:
        """The source's `envelope` setting, or None if its rows do not lie inside a larger document."""
        return None

    def portable_settings(self, prefix: str) -> dict[str, Any]:
        """Return the settings for a job file that others may read. Each secret becomes a `{{variable}}`.

        Args:
            prefix: Starts the name of each variable. The setting's name follows.
        """
        settings = self.settings()
        secret = self.find_secrets(dict(self))
        secret += [name for name, value in settings.items() if isinstance(value, str) and is_signed_url(value)]
        return settings | {name: f"{{{{{prefix}{name}}}}}" for name in secret}

    def stored_name(self, name: str) -> str:
        """Return the store's own name for the column that the job calls `name`."""
        return next((old for old, new in self.rename.items() if new == name), name)


class ArrowStream(Protocol):
    """An object that exports an Arrow stream, such as an Arrow table or a pandas or polars frame."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class SparkFrame(Protocol):
    """A Spark DataFrame."""

    @property
    def sparkSession(self) -> Any: ...  # noqa: N802 - Spark's name


class HasSchema(Protocol):
    """A `pyarrow.dataset`, a polars `LazyFrame`, a `DeltaTable` or a pyiceberg table."""

    @property
    def schema(self) -> Any: ...


SourceLike: TypeAlias = Source | Mapping[str, Any] | str | PathLike[str] | ArrowStream | SparkFrame | HasSchema
"""What a caller may give as a source: a spec, its settings, inline JSON, a path, a table or a data frame."""
