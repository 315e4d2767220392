import json
import pickle
from urllib.parse import parse_qs, urlsplit

import pyarrow as pa
import pytest

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.hooks import DynamoDBScanHook, FileHook, JdbcReadHook, resolve
from airflow_provider_megadiff.stores.sql.postgres import login
from tests.support.dynamodb import create_table
from tests.support.faults import refusal, scripted_dynamodb
from tests.support.jdbc import database
from tests.support.postgres import PASSWORD
from tests.support.reading import WITH_SERVERS, ids, opened, read_texts

pytestmark = WITH_SERVERS

AWS = {"conn_type": "aws", "login": "AKIAEXAMPLE", "password": "s3cret-of-aws"}


@pytest.fixture
def connect(monkeypatch):
    def connect(conn_id, settings, **extra):
        monkeypatch.setenv(f"AIRFLOW_CONN_{conn_id.upper()}", json.dumps(settings | {"extra": extra}))
        return conn_id

    return connect


@pytest.fixture
def warehouse(postgres):
    address = {"host": "127.0.0.1", "port": urlsplit(postgres).port, "schema": "postgres"}
    return {"conn_type": "postgres", "login": "postgres", "password": PASSWORD, **address}


def test_scanning_a_table(connect, moto, name):
    create_table(moto, name, [{"id": n, "at": f"2024-01-0{n}", "tags": {"b", "a"}} for n in (1, 2)])
    hook = DynamoDBScanHook(connect("aws", AWS, endpoint_url=moto, region_name="us-east-1"))
    assert pa.Table.from_batches(hook.scan(name))["tags"].to_pylist() == ['["a","b"]'] * 2
    window = {"field": "at", "start": "2024-01-02", "end": "2024-01-03"}
    [batch] = hook.scan(name, fields=["id", "at"], window=window, rename={"id": "n"})
    assert batch.to_pylist() == [{"n": "2", "at": '"2024-01-02"'}]
    steps = [{"type": "cast", "columns": {"id": "long"}, "others": "drop"}]
    assert pa.Table.from_batches(hook.scan(name, window=window, steps=steps)).to_pylist() == [{"id": 2}]
    assert name in hook.get_conn().list_tables()["TableNames"]


def test_an_assumed_role_is_used_and_assumed_again_when_it_expires(connect, moto, monkeypatch):
    replies = iter([refusal("ExpiredTokenException"), {"Items": [{"id": {"N": "1"}}]}])
    with scripted_dynamodb(lambda _: next(replies)) as server:
        services = {"sts": {"endpoint_url": moto}, "dynamodb": {"endpoint_url": server.source["endpoint_url"]}}
        connect(
            "aws", AWS, region_name="eu-west-1", role_arn="arn:aws:iam::123456789012:role/r", service_config=services
        )
        with opened({"type": "dynamodb", "conn_id": "aws", "table": "orders", "segments": 1}, resolve) as reading:
            assert AWS["password"] not in repr(reading)
            shipped = pickle.dumps(reading.splits[0])
        monkeypatch.delenv("AIRFLOW_CONN_AWS")  # an executor cannot look connections up
        assert [batch["id"].to_pylist() for batch in pickle.loads(shipped).read()] == [["1"]]
    assert len(set(server.tokens) - {None}) == 2


@pytest.mark.parametrize("hook", [DynamoDBScanHook, JdbcReadHook])
def test_a_wrong_connection_never_falls_back(connect, hook):
    with pytest.raises(JobError, match="no Airflow connection 'misspelled'"):
        hook("misspelled").access()
    with pytest.raises(JobError, match="has the type 'http'"):
        hook(connect("web", {"conn_type": "http"})).access()


@pytest.mark.parametrize("hook", [DynamoDBScanHook, FileHook])
def test_a_faulty_aws_connection_never_falls_back(connect, hook):
    with pytest.raises(JobError, match="half of an access key"):
        hook(connect("half", AWS | {"password": None})).access()
    with pytest.raises(JobError, match=r"extra of the connection 'odd' is not valid.*'retry'"):
        hook(connect("odd", AWS, config_kwargs={"retry": 1})).access()


def test_reading_postgres(connect, warehouse):
    hook = JdbcReadHook(connect("db", warehouse, application_name="nightly", cursor="dictcursor"))
    [batch] = hook.read(query="SELECT current_setting('application_name') AS name, 1.10::numeric(3,2) n")
    assert batch.schema == pa.schema({"name": pa.string(), "n": pa.decimal128(3, 2)})
    assert batch["name"].to_pylist() == ["nightly"]


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"sslmode": "require"}, "does not support SSL"),
        ({"ssl_mode": "require"}, "no connection parameter 'ssl_mode'"),
        ({"iam": True, "aws_conn_id": "misspelled"}, "no Airflow connection 'misspelled'"),
        ({"iam": True, "aws_conn_id": "misspelled", "redshift": True}, "no Airflow connection 'misspelled'"),
    ],
)
def test_no_setting_of_a_connection_is_dropped(connect, warehouse, extra, message):
    with pytest.raises(JobError, match=message):
        list(JdbcReadHook(connect("db", warehouse, **extra)).read(query="SELECT 1"))


@pytest.mark.parametrize("way", ["connection", "default", "url"])
def test_each_iam_login_has_a_token_of_its_own(connect, warehouse, postgres, monkeypatch, way):
    tokens, sign = [], login.RdsToken.__call__

    def exchanged(token):
        """As RDS would, let the holder of a token in."""
        tokens.append(urlsplit(f"//{sign(token)}"))
        return PASSWORD

    monkeypatch.setattr(login.RdsToken, "__call__", exchanged)
    connect("aws", AWS, region_name="eu-west-1")
    source = {
        "connection": {"conn_id": connect("db", warehouse | {"password": None}, iam=True, aws_conn_id="aws")},
        "default": {"conn_id": connect("plain", warehouse | {"password": None}, iam=True)},
        "url": {"url": postgres.replace(f":{PASSWORD}", ""), "iam_region": "eu-west-1"},
    }[way]
    assert ids(read_texts({"type": "postgres", "query": "SELECT 1 id", **source}, resolve)) == [1]
    assert [token.netloc for token in tokens] == [f"127.0.0.1:{warehouse['port']}"] * 2
    signed = parse_qs(tokens[0].query)
    key, _, region, *_ = signed["X-Amz-Credential"][0].split("/")
    assert signed["DBUser"] == ["postgres"]
    assert key == (AWS["login"] if way == "connection" else "testing")
    assert region == ("us-east-1" if way == "default" else "eu-west-1")


def test_a_jdbc_connection_to_postgres(connect, warehouse):
    url = f"jdbc:postgresql://127.0.0.1:{warehouse['port']}/postgres"
    connect("db", {"conn_type": "jdbc", "host": url, "login": "postgres", "password": PASSWORD})
    assert [batch.to_pydict() for batch in JdbcReadHook("db").read(query="SELECT 1 id")] == [{"id": [1]}]


def test_a_driver_in_the_extra_needs_leave(connect, monkeypatch):
    h2 = database("h2")
    settings = {"conn_type": "jdbc", "host": h2["url"], "login": h2["user"], "password": h2["password"]}
    hook = JdbcReadHook(connect("db", settings, driver_path=h2["jars"][0], driver_class="org.h2.Driver"))
    with pytest.raises(JobError, match="allow_driver_path_in_extra"):
        list(hook.read(query="SELECT 1 id"))
    assert next(hook.read(query="SELECT 1 id", jars=h2["jars"])).to_pydict() == {"ID": [1]}
    monkeypatch.setenv("AIRFLOW__PROVIDERS_JDBC__ALLOW_DRIVER_PATH_IN_EXTRA", "true")
    assert next(hook.read(query="SELECT 2 id")).to_pydict() == {"ID": [2]}
