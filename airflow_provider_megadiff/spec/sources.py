"""Sources that are objects in this process."""

from typing import Any, Literal, Self

from pydantic import Field

from airflow_provider_megadiff.spec.registry import AnySource as AnySource, parse_source as parse_source
from airflow_provider_megadiff.spec.source import Source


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
