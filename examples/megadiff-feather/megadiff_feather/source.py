"""Read a Feather file, with a split for each of its record batches."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from airflow_provider_megadiff.sdk import DataError, JobError, OpenSource, Resolver, ScanRequest, from_arrow
from megadiff_feather.spec import FeatherSource


@contextmanager
def open_file(path: str) -> Iterator[pa.ipc.RecordBatchFileReader]:
    try:
        with pa.memory_map(path) as file:
            yield pa.ipc.open_file(file)
    except OSError:
        raise JobError(f"{path} cannot be read. Check that it exists and is a file.") from None
    except pa.ArrowInvalid:
        raise DataError(f"{path} is not a whole Feather file. Write it again.") from None


@dataclass(frozen=True)
class BatchSplit:
    path: str
    index: int
    request: ScanRequest

    def read(self) -> Iterator[pa.RecordBatch]:
        with open_file(self.path) as reader:
            batch = reader.get_batch(self.index)
            yield batch.select(self.request.select(batch.schema))

    def location(self, row: int) -> str:
        return f"{self.path}, batch {self.index + 1}, row {row + 1}"


@contextmanager
def open_source(source: FeatherSource, resolve: Resolver, request: ScanRequest) -> Iterator[OpenSource]:
    with open_file(source.path) as reader:
        indices = range(reader.num_record_batches)
        splits = [BatchSplit(source.path, index, request) for index in indices]

        def count() -> int:
            return sum(reader.get_batch(index).num_rows for index in indices)

        yield from_arrow(source, request, reader.schema, splits, count=count)
