import json

import pytest

import tests.support.airflow  # noqa: F401
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.hooks import resolve
from airflow_provider_megadiff.spec.spark import SparkAccess, holds_secret


@pytest.fixture
def access(monkeypatch):
    def look_up(connection):
        monkeypatch.setenv(
            "AIRFLOW_CONN_CLUSTER", connection if isinstance(connection, str) else json.dumps(connection)
        )
        return resolve("cluster", SparkAccess)

    return look_up


@pytest.mark.parametrize(
    ("connection", "master", "conf"),
    [
        ("spark://master:7077", "spark://master:7077", {}),
        ({"conn_type": "spark", "host": "spark://master", "port": 7077}, "spark://master:7077", {}),
        (
            {"conn_type": "spark", "host": "yarn", "extra": {"queue": "etl", "conf": {"spark.speculation": True}}},
            "yarn",
            {"spark.yarn.queue": "etl", "spark.speculation": "true"},
        ),
        (
            {"conn_type": "spark_connect", "host": "db", "port": 443, "password": "a;b", "extra": {"use_ssl": True}},
            "sc://db:443/;token=a%3Bb;use_ssl=true",
            {},
        ),
    ],
)
def test_connections_of_the_spark_provider(access, connection, master, conf):
    assert access(connection) == SparkAccess(master, conf)


@pytest.mark.parametrize(
    ("connection", "message"),
    [
        ({"conn_type": "postgres", "host": "db"}, "has the type 'postgres'"),
        ({"conn_type": "spark_connect", "host": "sc://db/;use_ssl=true"}, "'use_ssl' as an extra"),
        ({"conn_type": "spark"}, "must have a host"),
        ({"conn_type": "spark", "host": "yarn", "extra": {"deploy-mode": "cluster"}}, "deploy-mode 'client'"),
    ],
)
def test_other_connections_are_refused(access, connection, message):
    with pytest.raises(JobError, match=message):
        access(connection)


@pytest.mark.parametrize(
    ("engine", "secret"),
    [
        ({"master": "sc://db/;token=abc"}, True),
        ({"conf": {"spark.hadoop.fs.s3a.secret.key": "abc"}}, True),
        ({"conf": {"spark.sql.catalog.shop.password": "abc"}}, True),
        ({"conf": {"spark.authenticate.secret": "{{ var.value.secret }}"}}, False),
        ({"master": "yarn", "conf": {"spark.authenticate.secret.file": "/run/secret"}}, False),
    ],
)
def test_credentials_in_an_engines_settings_are_recognised(engine, secret):
    assert holds_secret(engine) == secret
