"""An SQL database behind any Airflow connection."""

import copy
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from airflow.sdk import BaseHook, Connection, conf
from airflow.sdk.exceptions import AirflowException

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.hooks.aws import aws_access
from airflow_provider_megadiff.hooks.connections import find_connection
from airflow_provider_megadiff.runtime.aws import OWN_CREDENTIALS
from airflow_provider_megadiff.secrets import has_secret_setting
from airflow_provider_megadiff.spec.access import (
    AwsAccess,
    DbApiAccess,
    JdbcAccess,
    MySqlAccess,
    PostgresAccess,
    SqlAccess,
    SqliteAccess,
)
from airflow_provider_megadiff.spec.databases import BaseSqlSource, JdbcSource, SqlSource
from airflow_provider_megadiff.spec.summary import Origin

if TYPE_CHECKING:
    import pyarrow as pa
    from airflow.providers.common.sql.hooks.sql import DbApiHook


class SqlReadHook(BaseHook):
    """Reads a table or a query as Arrow batches.

    PostgreSQL, MySQL, MariaDB and SQLite are read natively, a `jdbc` connection through its Java driver, and any other
    through its provider's `DbApiHook`.

    :param conn_id: The id of any SQL connection.
    """

    _source_type: ClassVar[type[BaseSqlSource]] = SqlSource

    def __init__(self, conn_id: str) -> None:
        super().__init__()
        self.conn_id = conn_id

    def access(self) -> SqlAccess:
        """Look the connection up, and return the way to its database."""
        connection = find_connection(self.conn_id)
        match connection.conn_type:
            case "postgres":
                return _access_postgres(connection)
            case "mysql" | "mariadb":
                return _access_mysql(connection)
            case "sqlite":  # a connection that is given as a URI has its path in two parts
                path = f"{connection.host or ''}/{connection.schema}" if connection.schema else connection.host
                if not path:
                    raise JobError(f"The host of the connection {self.conn_id!r} must be the path of a SQLite file.")
                return SqliteAccess(path)
            case "jdbc":
                return self._access_jdbc(connection)
        return _access_through_hook(connection)

    def read(self, table: str | None = None, **settings: object) -> Iterator["pa.RecordBatch"]:
        """Stream the rows of a table or a query.

        :param table: The table or view. Leave it out to give a `query`.
        :param settings: Any other settings of the source, such as `query` or `window`.
        """
        from airflow_provider_megadiff.jobs.read import read_batches  # imports Arrow, which DAG files must not

        source = self._source_type.parse({**settings, "table": table, "conn_id": self.conn_id})
        return read_batches(source, lambda *_: self.access())

    def _access_jdbc(self, connection: Connection) -> JdbcAccess:
        if not (connection.host or "").startswith("jdbc:"):
            raise JobError(f"The host of the connection {self.conn_id!r} must be a whole URL that starts with jdbc:.")
        jars = self._read_driver_setting(connection, "driver_path") or ""
        return JdbcAccess(
            connection.host or "",
            _as_parameters({"user": connection.login, "password": connection.password}),
            self._read_driver_setting(connection, "driver_class"),
            tuple(filter(None, map(str.strip, jars.split(",")))),
        )

    def _read_driver_setting(self, connection: Connection, name: str) -> str | None:
        """Read an extra that names code to load. As in the jdbc provider, Airflow's settings must allow that."""
        value = {key.lower(): value for key, value in connection.extra_dejson.items()}.get(name)
        if value and not conf.getboolean("providers.jdbc", f"allow_{name}_in_extra", fallback=False):
            self.log.warning("The extra %r is ignored, since [providers.jdbc] allow_%s_in_extra is off.", name, name)
            return None
        return value


class JdbcReadHook(SqlReadHook):
    """Reads a `postgres` or a `jdbc` connection, with the settings of a `jdbc` source."""

    _source_type = JdbcSource


def _as_parameters(given: Mapping[str, object]) -> dict[str, str]:
    return {name: str(value) for name, value in given.items() if value not in (None, "")}


def _read_login(connection: Connection) -> dict[str, object]:
    return {"host": connection.host, "port": connection.port, "user": connection.login, "password": connection.password}


def _access_postgres(connection: Connection) -> PostgresAccess:
    """Build the parameters of the postgres provider's own `get_conn`. Its `get_uri` would drop `sslmode`."""
    from airflow.providers.postgres.hooks.postgres import PostgresHook

    from airflow_provider_megadiff.stores.sql.postgres.login import DEFAULT_PORT
    from airflow_provider_megadiff.stores.sql.rds import RdsToken

    extra = connection.extra_dejson
    options = {name: value for name, value in extra.items() if name not in PostgresHook.ignored_extra_options}
    parameters = _as_parameters(_read_login(connection) | {"dbname": connection.schema} | options)
    if not _uses_iam(extra):
        return PostgresAccess(parameters)
    aws = OWN_CREDENTIALS if extra.get("azure_conn_id") else _find_signer(extra)
    if extra.get("azure_conn_id") or extra.get("redshift") or extra.get("redshift-serverless"):
        user, token, port = PostgresHook(connection.conn_id).get_iam_token(connection)
        return PostgresAccess(parameters | {"user": user, "password": token, "port": str(port)})
    return PostgresAccess(parameters, RdsToken.of(aws, parameters, DEFAULT_PORT))


def _access_mysql(connection: Connection) -> MySqlAccess:
    """Read the connection as the mysql provider does. That provider is not needed, since it takes a compiler."""
    from airflow_provider_megadiff.stores.sql.mysql.login import DEFAULT_PORT, read_extra
    from airflow_provider_megadiff.stores.sql.rds import RdsToken

    extra = connection.extra_dejson
    parameters = _as_parameters(_read_login(connection) | {"database": connection.schema}) | read_extra(extra)
    token = RdsToken.of(_find_signer(extra), parameters, DEFAULT_PORT) if _uses_iam(extra) else None
    return MySqlAccess(parameters, token)


def _uses_iam(extra: Mapping[str, Any]) -> bool:
    return str(extra.get("iam") or False).lower() != "false"


def _find_signer(extra: Mapping[str, Any]) -> AwsAccess:
    """Find who signs IAM tokens: the named connection, which must exist, else `aws_default`, else the machine."""
    if extra.get("aws_conn_id"):
        return aws_access(extra["aws_conn_id"])
    if "aws_conn_id" not in extra:
        with suppress(JobError):
            return aws_access("aws_default")
    return OWN_CREDENTIALS


def _access_through_hook(connection: Connection) -> DbApiAccess:
    from airflow.providers.common.sql.hooks.sql import DbApiHook

    conn_type = str(connection.conn_type)
    subject = f"The connection {connection.conn_id!r} has the type {conn_type!r}"
    try:
        hook = connection.get_hook()  # type: ignore[no-untyped-call]
    except (AirflowException, ImportError) as error:
        raise JobError(f"{subject}, whose hook cannot be loaded ({error}). Install its Airflow provider.") from None
    if not isinstance(hook, DbApiHook):
        raise JobError(f"{subject}, but the job needs one for an SQL database.")
    extra = connection.extra_dejson
    secrets = [
        connection.password or "",
        *(value for name, value in extra.items() if has_secret_setting({name: value})),
    ]
    # Some hooks take a whole URL or connection string as the host, and that may hold a password.
    host = connection.host if re.fullmatch(r"[\w.-]+", connection.host or "") else None
    origin = Origin(host=host, port=connection.port, database=connection.schema or None)
    return DbApiAccess(conn_type, _HookConnector(hook, connection), tuple(secrets), origin)


@dataclass(frozen=True, repr=False)
class _HookConnector:
    """Opens connections through a hook on any thread or executor, where Airflow itself may be out of reach."""

    hook: "DbApiHook"
    connection: Connection

    def __call__(self) -> Any:
        hook: Any = copy.copy(self.hook)  # some hooks keep their first connection, and give it to every caller
        hook.get_connection = self._get_connection
        return hook.get_conn()

    def _get_connection(self, conn_id: str) -> Connection:
        return self.connection if conn_id == self.connection.conn_id else BaseHook.get_connection(conn_id)
