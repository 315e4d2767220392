"""Reads the Spark master and settings from an Airflow connection."""

import json
from urllib.parse import quote

from airflow.sdk import BaseHook, Connection
from airflow.sdk.log import mask_secret

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.hooks.connections import find_connection
from airflow_provider_megadiff.spec.spark import SparkAccess


class SparkHook(BaseHook):
    """Reads the `spark` and `spark_connect` connections of Airflow's Spark provider, which need not be installed.

    The extra `conf` holds Spark's own settings.
    """

    def __init__(self, conn_id: str) -> None:
        super().__init__()
        self.conn_id = conn_id

    def access(self) -> SparkAccess:
        """Return the master's URL and Spark's settings."""
        connection = find_connection(self.conn_id, "spark", "spark_connect")
        extra = connection.extra_dejson
        given = extra.get("conf", {})
        if not connection.host or not isinstance(given, dict):
            raise JobError(
                f"The connection {self.conn_id!r} must have a host, such as yarn or spark://host, "
                "and its extra 'conf', if any, must be a JSON object."
            )
        if ";" in connection.host:
            raise JobError(
                f"The host of the connection {self.conn_id!r} contains settings. "
                "Give the user id as its login, the token as its password, and 'use_ssl' as an extra."
            )
        conf = {name: value if isinstance(value, str) else json.dumps(value) for name, value in given.items()}
        address = f"{connection.host}:{connection.port}" if connection.port else connection.host
        if connection.conn_type == "spark_connect" or address.startswith("sc://"):
            return SparkAccess(_connect_url(address, connection), conf)
        if extra.get("deploy-mode", "client") != "client":
            raise JobError(
                f"The connection {self.conn_id!r} asks for deploy-mode {extra['deploy-mode']!r}, but megadiff's driver "
                "runs in the task. Use a connection with deploy-mode 'client'."
            )
        named = {"spark.yarn.queue": extra.get("queue"), "spark.kubernetes.namespace": extra.get("namespace")}
        # In the URI spark://host:7077, Airflow takes the scheme for the connection's type.
        master = f"spark://{address}" if connection.port and "://" not in address else address
        return SparkAccess(master, {name: value for name, value in named.items() if value} | conf)


def _connect_url(address: str, connection: Connection) -> str:
    secure = str(connection.extra_dejson.get("use_ssl", "")).lower() == "true"
    settings = {"user_id": connection.login, "token": connection.password, "use_ssl": "true" if secure else None}
    quoted = {name: quote(value, safe="") for name, value in settings.items() if value}
    if "token" in quoted:
        mask_secret(quoted["token"])
    return f"sc://{address.removeprefix('sc://')}/" + "".join(f";{name}={value}" for name, value in quoted.items())
