"""What a connection id stands for. Each kind is picklable, so that it can reach executors, and hides its secrets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.summary import Origin

_HOOKS = "airflow_provider_megadiff.hooks"


@dataclass(frozen=True)
class Access:
    """What is needed to connect to one store."""

    kind: ClassVar[str]
    """What the connection is for, in a message."""
    hook: ClassVar[str]
    """The hook that makes it, as "module:Class". It is called with the connection id, and has a method `access`."""


@dataclass(frozen=True)
class ConnectionAccess(Access):
    """The fields of an Airflow connection of any type."""

    kind = "any store"
    hook = f"{_HOOKS}.connections:ConnectionHook"
    conn_type: str | None = None
    host: str | None = field(default=None, repr=False)
    port: int | None = None
    schema: str | None = None
    login: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)
    extra: dict[str, Any] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class FileAccess(Access):
    """The fsspec options for a file system."""

    kind = "a file system"
    hook = f"{_HOOKS}.file:FileHook"
    storage_options: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class KeyringAccess(Access):
    """A keyring that a connection holds."""

    kind = "a keyring"
    hook = f"{_HOOKS}.keyring:KeyringHook"
    content: str = field(repr=False)
    """The text of a keyring file."""


@dataclass(frozen=True)
class AwsAccess(Access):
    """A way to make AWS clients."""

    kind = "AWS"
    hook = f"{_HOOKS}.dynamodb:DynamoDBScanHook"
    client: Callable[..., Any] = field(repr=False)
    """Takes the arguments of `boto3.client`. Its clients renew credentials that expire."""


@dataclass(frozen=True)
class SqlAccess(Access):
    """The base class of the logins to SQL databases."""

    kind = "an SQL database"
    hook = f"{_HOOKS}.sql:SqlReadHook"


@dataclass(frozen=True)
class PostgresAccess(SqlAccess):
    """A login to PostgreSQL."""

    kind = "PostgreSQL"
    parameters: dict[str, str] = field(repr=False)
    """libpq's connection parameters."""
    token: Callable[[], str] | None = field(default=None, repr=False)
    """Makes a short-lived password, for each login anew."""


@dataclass(frozen=True)
class MySqlAccess(SqlAccess):
    """A login to MySQL or MariaDB."""

    kind = "MySQL or MariaDB"
    parameters: dict[str, str] = field(repr=False)
    """`host`, `port`, `user`, `password`, `database`, `unix_socket` and the `ssl_` settings."""
    token: Callable[[], str] | None = field(default=None, repr=False)
    """Makes a short-lived password, for each login anew."""


@dataclass(frozen=True)
class SqliteAccess(SqlAccess):
    """The path of a SQLite file."""

    kind = "SQLite"
    path: str


@dataclass(frozen=True)
class DbApiAccess(SqlAccess):
    """A database that is reached through the DB-API driver of its Airflow hook."""

    kind = "a database with a hook of its own"
    conn_type: str
    connect: Callable[[], Any] = field(repr=False)
    """Opens a new DB-API connection."""
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """What to remove from the driver's messages."""
    origin: Origin = field(default_factory=Origin, repr=False)
    """The connection's host and database, for a summary."""


@dataclass(frozen=True)
class JdbcAccess(SqlAccess):
    """The URL, login and driver of a JDBC database."""

    kind = "a JDBC database"
    url: str = field(repr=False)
    properties: dict[str, str] = field(repr=False)
    """For the driver: `user` and `password`."""
    driver: str | None = None
    jars: tuple[str, ...] = ()


A = TypeVar("A", bound=Access)

Resolver = Callable[[str, type[Access]], Access]
"""Gives the wanted kind of access for a connection id. Operators and the command line supply one that asks Airflow."""


def no_connections(conn_id: str, wanted: type[Access]) -> Access:
    """Raise a `JobError` for any connection id. This is the resolver of a caller who gives none."""
    raise JobError(
        f"The connection {conn_id!r} cannot be looked up here. Pass resolve=airflow_provider_megadiff.hooks.resolve."
    )


def access(resolve: Resolver, conn_id: str, wanted: type[A]) -> A:
    """Look up a connection. Raises `JobError` unless it is of the wanted kind."""
    found = resolve(conn_id, wanted)
    if not isinstance(found, wanted):
        raise JobError(f"The connection {conn_id!r} is for {found.kind}, but the job needs one for {wanted.kind}.")
    return found


def get_connection(resolve: Resolver, conn_id: str) -> ConnectionAccess:
    """Look up the fields of an Airflow connection of any type. Call it when a store is opened, not on a worker."""
    return access(resolve, conn_id, ConnectionAccess)
