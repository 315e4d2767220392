"""No part of a password leaves a URL, whether or not its special characters were escaped."""

from random import Random
from urllib.parse import quote

import pytest

from airflow_provider_megadiff import JobError
from airflow_provider_megadiff.spec.databases import describe_url
from airflow_provider_megadiff.spec.registry import parse_source
from airflow_provider_megadiff.stores.sql.mysql import login as mysql
from airflow_provider_megadiff.stores.sql.postgres import login as postgres

SECRETS = ["7731", "zq"]


@pytest.mark.parametrize(("scheme", "login"), [("postgresql", postgres), ("mysql", mysql)])
def test_a_password_is_read_whole_or_refused_and_never_shown(scheme, login):
    random = Random(1)
    for _ in range(400):
        parts = [*random.choices([*"@/?#:%;&[], +\\\né", *SECRETS], k=random.randrange(4)), random.choice(SECRETS)]
        password = "".join(random.sample(parts, len(parts)))
        escaped, url = (f"{scheme}://app:{own}@db.example/shop" for own in (quote(password, safe=""), password))
        assert login.url_access(escaped, {}).parameters["password"] == password
        source = parse_source({"type": "sql", "url": url, "table": "t"})
        shown = [source, describe_url(url), source.lineage_name(None), source.portable_settings("")]
        try:
            shown.append(login.url_access(url, {}).parameters | {"password": ""})
        except JobError as error:
            shown.append(error)
        assert not any(secret in repr(shown) for secret in SECRETS), url


@pytest.mark.parametrize(
    "url", ["jdbc:sqlserver://db.example:1433;user=app@corp", "postgresql://db.example:1433/shop?user=app@corp"]
)
def test_an_at_sign_in_a_parameter_does_not_hide_the_server(url):
    assert (describe_url(url).host, describe_url(url).port) == ("db.example", 1433)


@pytest.mark.parametrize("password", ["a@secret?=b", "a@secret;x=b", "a@secret/part?x=b"])
def test_a_password_that_looks_like_a_server_with_parameters_is_not_shown_as_one(password):
    url = f"jdbc:other://app:{password}@db.example/shop"
    source = parse_source({"type": "jdbc", "url": url, "table": "t"})
    assert "secret" not in repr([describe_url(url), source.lineage_name(None)])
