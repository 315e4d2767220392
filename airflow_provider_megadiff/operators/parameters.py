"""The types of the operators' parameters.

Each takes what the setting of the same name takes in a job file, or the matching spec object. The values are checked
when the task runs, because only then are templates rendered.
"""

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from os import PathLike
from typing import Any, TypeAlias, TypeVar

from airflow.sdk import ObjectStoragePath, XComArg

from airflow_provider_megadiff.spec.base import Spec
from airflow_provider_megadiff.spec.job import EmbeddedEngine
from airflow_provider_megadiff.spec.sinks import Sink
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.spark import SparkEngine

T = TypeVar("T")

Templated: TypeAlias = T | str | XComArg | None
"""A value, a Jinja template or another task's `.output`. None means that the argument is not given."""

Settings: TypeAlias = Mapping[str, Any]
"""A part of a job as a dict, with the same keys as in a job file."""

PathArg: TypeAlias = Templated[PathLike[str]]
NamesArg: TypeAlias = Templated[Sequence[str | XComArg]]
ShareArg: TypeAlias = Templated[float | Decimal]
SourceArg: TypeAlias = Templated[Source | Settings | PathLike[str] | ObjectStoragePath]
SinkArg: TypeAlias = Templated[Sink | Settings | PathLike[str] | ObjectStoragePath]
StepsArg: TypeAlias = Templated[Sequence[Spec | Settings | Callable[..., object] | XComArg]]
JobArg: TypeAlias = Templated[PathLike[str] | Spec | Settings]
EngineArg: TypeAlias = Templated[EmbeddedEngine | SparkEngine | Settings]
