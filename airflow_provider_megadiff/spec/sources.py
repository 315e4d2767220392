"""Sources that are objects in this process."""

from collections.abc import Mapping
from os import PathLike
from typing import Any, Literal, Protocol, Self, TypeAlias

from pydantic import Field

from airflow_provider_megadiff.spec.registry import AnySource as AnySource, parse_source as parse_source
from airflow_provider_megadiff.spec.source import Source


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


class ArrowSource(Source):
    """Anything that exports an Arrow stream: an Arrow table, or a pandas or polars frame."""

    type: Literal["arrow"] = "arrow"
    data: Any = Field(repr=False)

    opener = "airflow_provider_megadiff.stores.memory:open_source"

    @classmethod
    def from_object(cls, value: object) -> Self | None:
        return cls(data=value) if hasattr(value, "__arrow_c_stream__") else None

    @property
    def label(self) -> str:
        kind = type(self.data)
        return f"{kind.__module__.partition('.')[0]}.{kind.__name__}"
