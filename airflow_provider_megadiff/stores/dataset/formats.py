"""The contract of a part format. Each is the module of its name, and is imported only when a dataset uses it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import import_module
from typing import BinaryIO, ClassVar, Protocol, cast

import pyarrow as pa

from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.sinks import DatasetSink
from airflow_provider_megadiff.stores.dataset.storage import Storage
from airflow_provider_megadiff.values.inference import InferredType
from airflow_provider_megadiff.values.schema import Schema

Write = Callable[[pa.RecordBatch], object]


@dataclass
class Encoder(ABC):
    """Writes the parts of one dataset in one format. Sent to workers."""

    storage: Storage
    """What the manifest must say, for the parts to be read."""

    can_refuse_rows: ClassVar[bool] = False
    """Whether `check` does anything."""

    def check(self, batch: pa.RecordBatch) -> None:
        """Raise `BadRows` for rows that do not fit a schema which the sink was given."""
        return

    def convert(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Return a batch in the schema of `storage`."""
        return batch

    @abstractmethod
    def writing(self, file: BinaryIO) -> AbstractContextManager[Write]:
        """Write one part. The function raises `BadRows` for values that the format cannot hold."""


class PartFormat(Protocol):
    """The functions that a format's module has."""

    def encoder(
        self, sink: DatasetSink, schema: Schema, document_types: Mapping[str, InferredType], resolve: Resolver
    ) -> Encoder:
        """Make an encoder for batches in this schema, whose documents have these types."""

    def read(self, data: bytes, storage: Storage, label: str) -> Batches:
        """Yield the rows of one whole part, in the dataset's schema."""


def part_format(name: str) -> PartFormat:
    """Import the module of a format."""
    return cast(PartFormat, import_module(f"{__package__}.{name}"))
