"""Sources that are objects of other libraries. Recognising one never imports its library."""

import sys
from typing import Any, ClassVar, Literal, Self

from pydantic import Field

from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.store import Capability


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


class ObjectSource(Source):
    """An instance of one class of another library."""

    data: Any = Field(repr=False, exclude=True)

    object_class: ClassVar[str]
    """The class, as "module.Class"."""

    @classmethod
    def from_object(cls, value: object) -> Self | None:
        module_name, _, class_name = cls.object_class.rpartition(".")
        module = sys.modules.get(module_name)  # if the value is an instance, its module is already imported
        return cls.parse({"data": value}) if module and isinstance(value, getattr(module, class_name)) else None

    @property
    def label(self) -> str:
        return self.object_class


class ArrowDatasetSource(ObjectSource):
    """A `pyarrow.dataset`, with any filter that it has."""

    type: Literal["arrow_dataset"] = "arrow_dataset"

    object_class = "pyarrow.dataset.Dataset"
    opener = "airflow_provider_megadiff.stores.streams:open_dataset"
    reads_when_opened = True
    capabilities = frozenset({Capability.NARROW_COLUMNS})


class LazyFrameSource(ObjectSource):
    """A polars `LazyFrame`."""

    type: Literal["polars_lazy_frame"] = "polars_lazy_frame"

    object_class = "polars.LazyFrame"
    opener = "airflow_provider_megadiff.stores.streams:open_lazy_frame"
    reads_when_opened = True
    capabilities = frozenset({Capability.NARROW_COLUMNS})


class DuckDBRelationSource(ObjectSource):
    """A DuckDB relation."""

    type: Literal["duckdb_relation"] = "duckdb_relation"

    object_class = "duckdb.DuckDBPyRelation"
    opener = "airflow_provider_megadiff.stores.streams:open_relation"
    reads_when_opened = True
    capabilities = frozenset({Capability.NARROW_COLUMNS})
