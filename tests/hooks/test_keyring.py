"""A keyring in an Airflow connection."""

import json

import pytest

import tests.support.airflow  # noqa: F401 - it must precede Airflow
from airflow_provider_megadiff.crypto.keyring import keygen, load_keyring
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.hooks import resolve
from airflow_provider_megadiff.spec.steps import KeyringRef

pytestmark = pytest.mark.xdist_group("airflow")


@pytest.fixture
def connect(monkeypatch):
    def connected(password, conn_type="megadiff_keyring"):
        from airflow_provider_megadiff.hooks import KeyringHook

        monkeypatch.setenv("AIRFLOW_CONN_KEYS", json.dumps({"conn_type": conn_type, "password": password}))
        return KeyringHook("keys")

    return connected


def test_the_keys_are_loaded_and_each_is_masked(connect, tmp_path):
    from airflow.sdk._shared.secrets_masker import redact

    ids = [keygen(tmp_path / "keys.json") for _ in range(2)]
    text = (tmp_path / "keys.json").read_text()
    assert connect(text).test_connection() == (True, "Keys found: 2.")
    keyring = load_keyring(KeyringRef(conn_id="keys"), resolve)
    assert (list(keyring.keys), keyring.active) == (ids, ids[1])
    for secret in (text, *json.loads(text)["keys"].values(), keyring.keys[ids[0]].hex()):
        assert redact(f"a log line with {secret}") == "a log line with ***"


@pytest.mark.parametrize(
    ("password", "conn_type", "message"),
    [("hunter2", "postgres", "has the type 'postgres'"), ("", "megadiff_keyring", "holds no keyring")],
)
def test_another_connection_is_not_taken_for_a_keyring(password, conn_type, message, connect):
    with pytest.raises(JobError, match=message):
        connect(password, conn_type).get_conn()
