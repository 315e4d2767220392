"""Keys on S3 that a listing of folders would miss or misread."""

import boto3
import pytest

from airflow_provider_megadiff.errors import JobError, TransientError
from airflow_provider_megadiff.spec.access import FileAccess
from tests.support.files import opened, read

pytestmark = pytest.mark.xdist_group("s3-accounting")


@pytest.fixture(scope="module")
def endpoint(moto):
    boto3.client("s3", endpoint_url=moto).create_bucket(Bucket="listing")
    return moto


@pytest.fixture
def put(endpoint):
    client = boto3.client("s3", endpoint_url=endpoint)
    return lambda key, text: client.put_object(Bucket="listing", Key=key, Body=text.encode())


@pytest.fixture
def lake(endpoint):
    options = {"endpoint_url": endpoint, "key": "key", "secret": "secret"}
    return {"conn_id": "lake", "resolve": lambda *_: FileAccess(options)}


@pytest.mark.parametrize(("path", "expected"), [("d", "abce"), ("d/**/*.csv", "abce"), ("d/*.csv", "ab")])
def test_keys_with_doubled_slashes_are_read(put, lake, path, expected):
    for key in ("d/a.csv", "d//b.csv", "d/x//c.csv", "d///y/e.csv"):
        put(key, f"n\n{key[-5]}\n")
    assert sorted(row["n"] for row in read(f"s3://listing/{path}", **lake)) == list(expected)


def test_the_objects_that_mark_folders_are_ignored(put, lake):
    for key in ("m", "m/", "m/day=1", "m/day=1/", "m/day=1_$folder$"):
        put(key, "")
    put("m/day=1/a.csv", "n\n1\n")
    assert read("s3://listing/m", **lake) == [{"n": "1", "day": "1"}]
    with opened("s3://listing/m", **lake) as reading:
        assert reading.skipped == {}


@pytest.mark.parametrize("path", ["t", "t/data", "t/data/a.csv", "t/data/*.csv"])
def test_a_table_format_is_refused(put, lake, path):
    put("t/metadata/v1.metadata.json", "{}")
    put("t/data/a.csv", "n\n1\n")
    with pytest.raises(JobError, match="s3://listing/t is an Iceberg table"):
        read(f"s3://listing/{path}", type="csv", **lake)


@pytest.mark.parametrize("path", ["v", "v/a.jsonl"])
def test_an_object_replaced_by_one_of_the_same_size_is_a_transient_error(put, lake, path):
    put("v/a.jsonl", '{"n": 1}')
    with opened(f"s3://listing/{path}", **lake) as reading:
        put("v/a.jsonl", '{"n": 2}')
        with pytest.raises(TransientError, match="changed while it was being read"):
            list(reading.splits[0].read())
