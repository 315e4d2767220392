"""Sources on S3, through an Airflow connection, and on other fsspec file systems."""

import gzip
import io
import json
import random
import socket
import zipfile

import boto3
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tests.support.airflow  # noqa: F401 - sets Airflow's home before it is imported
from airflow_provider_megadiff.errors import DataError, JobError, TransientError
from airflow_provider_megadiff.hooks import FileHook, resolve
from tests.support.faults import dropping_relay
from tests.support.files import opened, read

pytestmark = pytest.mark.xdist_group("s3-sources")

SECRET = "s3cret-of-the-bucket"


def parquet(values=("1", "2")):
    content = io.BytesIO()
    pq.write_table(pa.table({"n": values}), content, row_group_size=len(values) // 2)
    return content.getvalue()


NO_RETRY = {"retries": {"max_attempts": 0}}
NOISE = [random.Random(n).randbytes(500).hex() for n in range(100)]
NOISE_LINES = "".join(f'{{"n": "{text}"}}\n' for text in NOISE).encode()
FILES = {
    "noise.jsonl.gz": gzip.compress(NOISE_LINES),
    "noise.parquet": parquet(NOISE),
    "csv/a.csv": b"n\n1\n",
    "csv/b.csv.gz": gzip.compress(b"n\n2\n"),
    "csv/_SUCCESS": b"",
    "parquet/a.parquet": parquet(),
    "a.json": b'[{"n": 1}, {"n": 2}]',
    "long.jsonl": b"".join(b'{"n": %d}\n' % n for n in range(12)),
    "cut.parquet": parquet()[:-9],
}
ROWS = [{"n": "1"}, {"n": "2"}]


@pytest.fixture(scope="module")
def endpoint(moto):
    client = boto3.client("s3", endpoint_url=moto)
    client.create_bucket(Bucket="lake")
    for key, content in FILES.items():
        client.put_object(Bucket="lake", Key=key, Body=content)
    return moto


def connect(monkeypatch, url, **extra):
    connection = {"conn_type": "aws", "login": "key", "password": SECRET, "extra": {"endpoint_url": url, **extra}}
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", json.dumps(connection))
    return {"resolve": resolve, "conn_id": "lake"}


@pytest.mark.parametrize("path", ["csv", "csv/*.csv*", "parquet/", "a.json"])
def test_s3_through_a_connection(monkeypatch, endpoint, path):
    assert read(f"s3://lake/{path}", **connect(monkeypatch, endpoint)) == ROWS


def test_s3_is_read_in_byte_ranges(monkeypatch, endpoint, tiny):
    lake = connect(monkeypatch, endpoint)
    with opened("s3://lake/long.jsonl", **lake) as reading:
        assert len(reading.splits) > 1
        assert SECRET not in repr(reading)
    assert read("s3://lake/long.jsonl", **lake) == [{"n": str(n)} for n in range(12)]


def test_the_hook_uses_the_connection_and_not_the_environment(monkeypatch, endpoint):
    connect(monkeypatch, endpoint)
    assert FileHook("lake").access().storage_options["secret"] == SECRET
    assert FileHook("lake").locate("s3://lake/csv/a.csv").read_bytes() == FILES["csv/a.csv"]
    with pytest.raises(JobError, match="no Airflow connection 'lkae'"):
        FileHook("lkae").access()


@pytest.mark.parametrize(
    ("path", "error", "message"),
    [
        ("s3://lake/missing.csv", JobError, "no file or folder s3://lake/missing.csv"),
        ("s3://no-such-bucket/a.csv", JobError, "s3://no-such-bucket/a.csv"),
        ("s3://lake/*.avro", JobError, "No file matches"),
        ("s3://lake/cut.parquet", DataError, "s3://lake/cut.parquet is cut off"),
    ],
)
def test_bad_places_on_s3(monkeypatch, endpoint, path, error, message):
    with pytest.raises(error, match=message):
        read(path, **connect(monkeypatch, endpoint))


def test_a_store_that_is_down_is_a_transient_error(monkeypatch):
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    with socket.socket() as deaf:  # it holds the port, and accepts nothing
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(TransientError, match=r"Cannot reach s3://lake/a\.csv") as caught:
            read("s3://lake/a.csv", **connect(monkeypatch, url, config_kwargs=NO_RETRY))
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize("key", ["noise.jsonl.gz", "noise.parquet"])
def test_a_dropped_connection_is_retried_or_a_transient_error(monkeypatch, endpoint, key):
    port, expected = int(endpoint.rpartition(":")[2]), read(f"s3://lake/{key}", **connect(monkeypatch, endpoint))
    assert len(expected) == len(NOISE)
    with dropping_relay(port, after=20_000) as relay:
        assert read(f"s3://lake/{key}", **connect(monkeypatch, f"http://127.0.0.1:{relay.port}")) == expected
        assert relay.drops == 1
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    with dropping_relay(port, after=20_000, times=99) as relay, pytest.raises(TransientError, match=key):
        read(f"s3://lake/{key}", **connect(monkeypatch, f"http://127.0.0.1:{relay.port}", config_kwargs=NO_RETRY))


def test_any_other_file_system_takes_its_options_from_the_extra(monkeypatch, tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for name, content in FILES.items():
            archive.writestr(name, content)
    connection = {"conn_type": "generic", "extra": {"fo": str(tmp_path / "all.zip")}}
    monkeypatch.setenv("AIRFLOW_CONN_ARCHIVE", json.dumps(connection))
    for path in ("csv", "parquet/*.parquet", "a.json"):
        assert read(f"zip://{path}", resolve, conn_id="archive") == ROWS
    assert read(f"zip://csv/*.csv*::file://{tmp_path}/all.zip") == ROWS


def test_an_unknown_file_system_is_named_without_its_password():
    with pytest.raises(JobError, match=r"^nope://host/a\.csv: fsspec knows no file system 'nope'"):
        read(f"nope://user:{SECRET}@host/a.csv")
