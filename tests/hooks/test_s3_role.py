"""S3 through a connection that assumes a role."""

import json
import pickle
import sys

import boto3
import pytest

from airflow_provider_megadiff import compact
from airflow_provider_megadiff.errors import JobError, TransientError
from airflow_provider_megadiff.hooks import FileHook, resolve, s3_role
from tests.support.faults import dropping_relay
from tests.support.files import read
from tests.support.increments import dataset, day
from tests.support.postgres import free_port

pytestmark = pytest.mark.xdist_group("s3-role")

CSV = b"n\n1\n"
SHORTEST = {"assume_role_kwargs": {"DurationSeconds": 900}}


@pytest.fixture(scope="module")
def endpoint(moto):
    client = boto3.client("s3", endpoint_url=moto)
    client.create_bucket(Bucket="roles")
    client.put_object(Bucket="roles", Key="a.csv", Body=CSV)
    return moto


@pytest.fixture
def lake(monkeypatch, endpoint):
    def lake(sts=endpoint, role="arn:aws:iam::123456789012:role/r", **extra):
        extra |= {
            "role_arn": role,
            "service_config": {"sts": {"endpoint_url": sts}, "s3": {"endpoint_url": endpoint}},
            "config_kwargs": {"retries": {"max_attempts": 0}},
        }
        connection = {"conn_type": "aws", "login": "AKIAEXAMPLE", "password": "s3cret-of-aws", "extra": extra}
        monkeypatch.setenv("AIRFLOW_CONN_LAKE", json.dumps(connection))
        return FileHook("lake")

    return lake


def tokens_of_two_reads(file):
    requests = []
    file.fs.session.register("before-send.s3", lambda request, **_: requests.append(request))
    assert [file.read_bytes(), file.read_bytes()] == [CSV, CSV]
    return {request.headers["X-Amz-Security-Token"] for request in requests}


def test_even_the_shortest_lease_is_used_while_it_lasts(lake):
    assert len(tokens_of_two_reads(lake(**SHORTEST).locate("s3://roles/a.csv"))) == 1


def test_the_role_is_assumed_again_before_its_lease_runs_out(lake, monkeypatch):
    monkeypatch.setattr(s3_role, "_RENEW_SECONDS_BEFORE", 1000)
    assert len(tokens_of_two_reads(lake(**SHORTEST).locate("s3://roles/a.csv"))) > 1


def test_an_executor_needs_neither_the_connection_nor_sts_while_the_lease_lasts(lake, endpoint, monkeypatch):
    with dropping_relay(int(endpoint.rpartition(":")[2]), after=sys.maxsize) as sts:
        file = lake(f"http://127.0.0.1:{sts.port}").locate("s3://roles/a.csv")
    monkeypatch.delenv("AIRFLOW_CONN_LAKE")
    file.fs.clear_instance_cache()
    assert pickle.loads(pickle.dumps(file)).read_bytes() == CSV


def test_a_renewal_that_fails_is_a_transient_error(lake, endpoint, monkeypatch):
    monkeypatch.setattr(s3_role, "_RENEW_SECONDS_BEFORE", 2000)
    with dropping_relay(int(endpoint.rpartition(":")[2]), after=sys.maxsize) as sts:
        file = lake(f"http://127.0.0.1:{sts.port}", **SHORTEST).locate("s3://roles/a.csv")
    with pytest.raises(TransientError, match=r"'lake' gives no credentials \(EndpointConnectionError"):
        file.read_bytes()


def test_a_role_that_cannot_be_assumed(lake):
    with pytest.raises(JobError, match="'lake' gives no credentials"):
        lake(role="r").access()
    with pytest.raises(TransientError, match=r"gives no credentials \(EndpointConnectionError"):
        lake(f"http://127.0.0.1:{free_port()}").access()


def test_a_missing_extra_is_named(lake, monkeypatch):
    monkeypatch.setitem(sys.modules, "aiobotocore.session", None)
    monkeypatch.delitem(sys.modules, s3_role.__name__)
    with pytest.raises(JobError, match=r"\[s3\]"):
        lake().access()


def test_a_snapshot_is_compacted_into_itself(lake, tmp_path):
    lake()
    snapshot = {"path": "s3://roles/snapshot", "conn_id": "lake"}
    monday, tuesday = (dataset(tmp_path / str(n), {"id": [n], "at": [n]}, window=day(n)) for n in (1, 2))
    compact(sources=monday, sink=snapshot, resolve=resolve)
    compact(sources=[snapshot, tuesday], sink=snapshot, resolve=resolve)
    assert sorted(row["id"] for row in read(resolve=resolve, **snapshot)) == [1, 2]
