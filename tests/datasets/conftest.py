"""A place for a dataset, on the local disk and on S3."""

import uuid
from dataclasses import dataclass

import pytest

from airflow_provider_megadiff.fs.paths import locate
from airflow_provider_megadiff.spec.access import FileAccess
from airflow_provider_megadiff.spec.sinks import JsonlSink
from airflow_provider_megadiff.stores.dataset.writer import DatasetWriter
from tests.support import datasets
from tests.support.aws import moto_server


@dataclass
class Place:
    path: str
    endpoint: str | None = None

    def resolve(self, conn_id, wanted):
        return FileAccess({"endpoint_url": self.endpoint})

    def sink(self, kind=JsonlSink, **settings):
        return kind(path=self.path, conn_id=self.endpoint and "s3", **settings)

    @property
    def folder(self):
        return locate(self.path, self.sink().conn_id, self.resolve)

    def names(self):
        return [file.name for file in self.folder.list()]

    def writer(self, **settings):
        return DatasetWriter(self.sink(**settings), self.resolve)

    def write(self, *ids, window=None, **settings):
        """A part for each id."""
        datasets.write(self.sink(**settings), *({"id": [own]} for own in ids), window=window, resolve=self.resolve)

    def ids(self):
        return datasets.read(self.sink().dataset, self.resolve)[1]["id"].to_pylist()


@pytest.fixture(scope="package")
def endpoint():
    with moto_server() as url:
        Place("s3://datasets", url).folder.fs.mkdir("datasets")
        yield url


@pytest.fixture
def local(tmp_path):
    return Place(str(tmp_path / "out"))


@pytest.fixture
def s3(endpoint):
    return Place(f"s3://datasets/{uuid.uuid4()}", endpoint)


@pytest.fixture(params=["local", "s3"])
def place(request):
    return request.getfixturevalue(request.param)
