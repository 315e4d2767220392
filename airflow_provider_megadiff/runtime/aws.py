"""Reach AWS without an Airflow connection."""

from functools import cache
from typing import Any

from airflow_provider_megadiff.spec.access import AwsAccess


@cache
def _service_models() -> Any:
    """Load botocore's service models once, since parsing them is most of the cost of a client."""
    from botocore.loaders import create_loader

    return create_loader()


def _client(service: str, **settings: Any) -> Any:
    from botocore.session import get_session

    session = get_session()  # a new one, which looks for credentials anew
    session.register_component("data_loader", _service_models())
    return session.create_client(service, **settings)


OWN_CREDENTIALS = AwsAccess(_client)
"""Whatever boto3 finds on the machine. Only for a source that names no connection."""
