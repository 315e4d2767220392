"""Google and Azure connections become the options that gcsfs and adlfs take."""

import json

import pytest

import tests.support.airflow  # noqa: F401 - sets Airflow's home before it is imported
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.hooks import FileHook

GOOGLE = "google_cloud_platform"
KEY = {"type": "service_account", "project_id": "shop", "private_key": "first\nsecond"}


def options(monkeypatch, conn_type, **fields):
    monkeypatch.setenv("AIRFLOW_CONN_CLOUD", json.dumps({"conn_type": conn_type, **fields}))
    return FileHook("cloud").access().storage_options


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ({"num_retries": 5, "key_path": ""}, {"token": "google_default"}),
        ({"keyfile_dict": json.dumps(KEY)}, {"project": "shop", "token": KEY}),
        ({f"extra__{GOOGLE}__key_path": "key.json", "project": "p"}, {"project": "p", "token": "key.json"}),
        ({"is_anonymous": True, "gcs.requester-pays": True}, {"requester_pays": True, "token": "anon"}),
    ],
)
def test_google(monkeypatch, extra, expected):
    assert options(monkeypatch, GOOGLE, extra=extra) == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"login": "acct", "password": "account-key"}, {"account_name": "acct", "account_key": "account-key"}),
        ({"login": "x", "extra": {"connection_string": "A=long-text"}}, {"connection_string": "A=long-text"}),
        (
            {"host": "https://acct.blob.core.windows.net/", "extra": {"sas_token": "signed-text", "anon": ""}},
            {"account_name": "acct", "sas_token": "signed-text"},
        ),
        (
            {"host": "acct", "login": "app", "password": "app-secret", "extra": {"extra__wasb__tenant_id": "t"}},
            {"account_name": "acct", "client_id": "app", "client_secret": "app-secret", "tenant_id": "t"},
        ),
    ],
)
def test_azure(monkeypatch, fields, expected):
    assert options(monkeypatch, "wasb", **fields) == expected


@pytest.mark.parametrize("field", ["impersonation_chain", "keyfile_dict"])
def test_a_login_that_cannot_be_used_is_refused(monkeypatch, field):
    with pytest.raises(JobError, match=f"'cloud'.*'{field}'"):
        options(monkeypatch, GOOGLE, extra={field: "other"})
