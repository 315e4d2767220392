"""One list of names says what is a secret, in URLs, among variables and in Spark's settings."""

import pytest

from airflow_provider_megadiff.secrets import find_secrets, has_secret, has_secret_setting

NAMES = [
    "password",
    "db_pass",
    "pwd",
    "passphrase",
    "secret",
    "token",
    "credential",
    "api_key",
    "apiKey",
    "private_key",
]


@pytest.mark.parametrize("name", NAMES)
def test_a_name_is_a_secret_everywhere(name):
    url = f"jdbc:any://host/db?user=me&{name}=hunter2"
    assert has_secret(url)
    assert find_secrets(url) == ["hunter2"]
    assert has_secret_setting({name: "hunter2"})
    assert not has_secret_setting({name: "{{ conn.shop.password }}"})


@pytest.mark.parametrize("name", ["primary_key", "key", "token_column", "bypass", "fs.s3a.aws.credentials.provider"])
def test_other_settings_may_be_spelled_out(name):
    assert not has_secret_setting({name: "id"})
