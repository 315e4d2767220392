"""Reads an SQL database through a `postgres` or a `jdbc` connection."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseHook, Connection, conf

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.hooks.aws import aws_access
from airflow_provider_megadiff.hooks.connections import find_connection
from airflow_provider_megadiff.runtime.aws import OWN_CREDENTIALS
from airflow_provider_megadiff.spec.access import AwsAccess, JdbcAccess, PostgresAccess, SqlAccess
from airflow_provider_megadiff.spec.databases import JdbcSource

if TYPE_CHECKING:
    import pyarrow as pa


class JdbcReadHook(BaseHook):
    """Reads a table or a query without changing any value: PostgreSQL natively, and others through a JDBC driver."""

    def __init__(self, conn_id: str) -> None:
        super().__init__()
        self.conn_id = conn_id

    def access(self) -> SqlAccess:
        """Return the address and login that the connection gives."""
        connection = find_connection(self.conn_id, "postgres", "jdbc")
        return self._postgres(connection) if connection.conn_type == "postgres" else self._jdbc(connection)

    def read(self, table: str | None = None, **settings: object) -> Iterator["pa.RecordBatch"]:
        """Yield the rows as batches. The settings, such as `query`, are those of a `jdbc` source."""
        from airflow_provider_megadiff.jobs.read import read_batches  # imports Arrow, which DAG files must not

        source = JdbcSource.parse({**settings, "table": table, "conn_id": self.conn_id})
        return read_batches(source, lambda *_: self.access())

    def _postgres(self, connection: Connection) -> PostgresAccess:
        """Build the same parameters as the postgres provider's `get_conn`. Its `get_uri` would drop `sslmode`."""
        from airflow.providers.postgres.hooks.postgres import PostgresHook

        from airflow_provider_megadiff.stores.sql.postgres.login import RdsToken

        extra = connection.extra_dejson
        given = {
            "host": connection.host,
            "port": connection.port,
            "user": connection.login,
            "password": connection.password,
            "dbname": connection.schema,
        } | {name: value for name, value in extra.items() if name not in PostgresHook.ignored_extra_options}
        parameters = {name: str(value) for name, value in given.items() if value not in (None, "")}
        if str(extra.get("iam") or False).lower() == "false":
            return PostgresAccess(parameters)
        aws = OWN_CREDENTIALS if extra.get("azure_conn_id") else _signer(extra)
        if extra.get("azure_conn_id") or extra.get("redshift") or extra.get("redshift-serverless"):
            user, token, port = PostgresHook(self.conn_id).get_iam_token(connection)
            return PostgresAccess(parameters | {"user": user, "password": token, "port": str(port)})
        return PostgresAccess(parameters, RdsToken.of(aws, parameters))

    def _jdbc(self, connection: Connection) -> JdbcAccess:
        if not (connection.host or "").startswith("jdbc:"):
            raise JobError(f"The host of the connection {self.conn_id!r} must be a whole URL that starts with jdbc:.")
        login = {"user": connection.login, "password": connection.password}
        jars = self._driver_setting(connection, "driver_path") or ""
        return JdbcAccess(
            connection.host or "",
            {name: value for name, value in login.items() if value},
            self._driver_setting(connection, "driver_class"),
            tuple(filter(None, map(str.strip, jars.split(",")))),
        )

    def _driver_setting(self, connection: Connection, name: str) -> str | None:
        """Return a driver setting from the extra, if Airflow's configuration allows it. Such a setting loads code."""
        value = {key.lower(): value for key, value in connection.extra_dejson.items()}.get(name)
        if value and not conf.getboolean("providers.jdbc", f"allow_{name}_in_extra", fallback=False):
            self.log.warning("The extra %r is ignored, since [providers.jdbc] allow_%s_in_extra is off.", name, name)
            return None
        return value


def _signer(extra: dict[str, Any]) -> AwsAccess:
    """Return the AWS login that signs IAM tokens: `aws_conn_id`, or else `aws_default`, or else the machine's."""
    if extra.get("aws_conn_id"):
        return aws_access(extra["aws_conn_id"])
    if "aws_conn_id" not in extra:
        with suppress(JobError):
            return aws_access("aws_default")
    return OWN_CREDENTIALS
