"""Sources that are databases."""

import base64
import os
import re
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote, unquote

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, StringConstraints, model_validator

from airflow_provider_megadiff.secrets import has_secret
from airflow_provider_megadiff.spec.access import Resolver, get_connection
from airflow_provider_megadiff.spec.base import Location, Names, Spec, as_list
from airflow_provider_megadiff.spec.files import FileSource
from airflow_provider_megadiff.spec.json_text import Numeral
from airflow_provider_megadiff.spec.source import Instant, Source
from airflow_provider_megadiff.spec.store import Capability, CatalogSpec, LineageName
from airflow_provider_megadiff.spec.summary import Origin

Text = Annotated[str, StringConstraints(min_length=1)]

# Drivers take a password at many places in a URL, so only what is plainly a host and a database is kept.
_SQLITE_URL = re.compile(r"(?:sqlite(?:\+\w+)?:///|jdbc:sqlite:(?:file:)?)(?P<path>[^?]+)")
_ADDRESS = re.compile(
    r"(?P<jdbc>jdbc:)?(?P<scheme>[\w+-]+)://(?:[^/;?]*@(?!.*@))?"
    r"(?![^;?]*@|[^=]*@)(?(jdbc)|(?![^/]*@))"  # any later @ must be in the value of a parameter
    r"(?P<host>[\w.-]+|\[[\da-f:]+\])(?P<port>:\d+)?"
    r"(?:/(?P<database>[\w.$-]+)(?=[:;?]|$)|(?=[/;?,\\]|$))"
)
_PASSWORD_IN_URL = re.compile(r"^([\w+]+://[^:/@?]*):[^/@?]*@")
_ATTRIBUTE_TYPES = {"S", "N", "B", "BOOL", "NULL", "L", "M", "SS", "NS", "BS"}


def _to_attribute(value: object) -> dict[str, Any]:
    """Convert a value to DynamoDB's own form, such as {"N": "5"}, unless it has that form already."""
    match value:
        case Mapping() if len(value) == 1 and value.keys() <= _ATTRIBUTE_TYPES:
            return dict(value)
        case Mapping():
            return {"M": {str(name): _to_attribute(member) for name, member in value.items()}}
        case list() | tuple():
            return {"L": [_to_attribute(member) for member in value]}
        case None:
            return {"NULL": True}
        case bool():
            return {"BOOL": value}
        case int() | float() | Decimal() | Numeral():
            return {"N": str(value)}
        case bytes():
            return {"B": base64.b64encode(value).decode()}
        case str() | date():
            return {"S": value if isinstance(value, str) else value.isoformat()}
    raise ValueError(f"DynamoDB has no type for a {type(value).__name__}. Use its own form, such as {{'SS': ['a']}}.")


class DynamoDBFilter(Spec):
    """A filter expression, with what its `#names` and `:values` stand for."""

    expression: Text
    names: dict[str, str] = {}  # noqa: RUF012 - pydantic copies defaults
    values: dict[str, Annotated[dict[str, Any], BeforeValidator(_to_attribute)]] = {}  # noqa: RUF012


def _expand_expression(value: object) -> object:
    return {"expression": value} if isinstance(value, str) else value


class DynamoDBSource(Source):
    """A DynamoDB table or index. Without `conn_id`, boto3 finds the credentials."""

    type: Literal["dynamodb"] = "dynamodb"
    table: Text
    conn_id: Text | None = None
    region: Text | None = None
    endpoint_url: Text | None = None
    index: Text | None = None
    fields: Annotated[Names, Field(min_length=1)] | None = None
    filter: Annotated[DynamoDBFilter, BeforeValidator(_expand_expression)] | None = None
    consistent: bool = True
    segments: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """How many parts the scan has. The default follows the table's size, and is at least 16."""
    read_capacity: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    """The most read capacity units to use in a second."""
    read_capacity_share: Annotated[float, Field(gt=0, le=1)] | None = None
    """The same, as a share of what the table has provisioned."""

    opener = "airflow_provider_megadiff.stores.dynamodb.source:open_source"
    catalog = CatalogSpec(
        "airflow_provider_megadiff.stores.dynamodb.catalog:list_tables", ("table",), {"table": "*"}, "prefix"
    )
    repair_opener = "airflow_provider_megadiff.stores.dynamodb.repair:open_target"
    capabilities = frozenset({Capability.NARROW_COLUMNS, Capability.FETCH_BY_KEY, Capability.REPAIR})

    @property
    def label(self) -> str:
        return f"DynamoDB table {self.table}" + (f", index {self.index}" if self.index else "")

    def lineage_name(self, resolve: Resolver) -> LineageName:
        # OpenLineage's own form needs the account, which only a call to AWS tells.
        return LineageName(f"dynamodb://{self.conn_id or self.region or 'default'}", self.table)

    @model_validator(mode="after")
    def _check_one_limit(self) -> Self:
        if self.read_capacity and self.read_capacity_share:
            raise ValueError("set either 'read_capacity' or 'read_capacity_share', not both.")
        return self


class DynamoDBExportSource(FileSource):
    """A full export in DynamoDB JSON. `path` is the folder that holds manifest-summary.json, or that file."""

    type: Literal["dynamodb_export"] = "dynamodb_export"
    fields: Annotated[Names, Field(min_length=1)] | None = None

    opener = "airflow_provider_megadiff.stores.dynamodb.export:open_source"


def _hide_if_secret(url: str | SecretStr) -> str | SecretStr:
    # All of it is hidden, since only the driver knows where a password ends.
    return SecretStr(url) if isinstance(url, str) and has_secret(url) else url


def reveal(text: str | SecretStr) -> str:
    """Return a setting's text, even if it is a secret."""
    return text if isinstance(text, str) else text.get_secret_value()


Url = Annotated[Text | SecretStr, AfterValidator(_hide_if_secret)]
Bound = Annotated[int | Decimal | Instant, Field(union_mode="left_to_right")]


class BaseSqlSource(Source):
    """A table or the result of a query, reached through `conn_id` or `url`."""

    conn_id: Text | None = None
    url: Url | None = None
    user: Text | None = None
    password: SecretStr | None = None
    iam_region: Text | None = None
    """Log in to Amazon RDS in this region with a token. boto3 finds the credentials."""
    table: Text | None = None
    query: Text | None = None
    partition_column: Text | None = None
    """A number, date or timestamp, by whose ranges the rows are read in parallel."""
    partitions: Annotated[int, Field(ge=1, le=10_000)] | None = None
    lower_bound: Bound | None = None
    upper_bound: Bound | None = None
    """The bounds only shape the ranges: every row is read. The defaults are the least and the greatest value."""
    accept_row_security: bool = False
    """Read only the rows that PostgreSQL's row security shows to this login. By default such a table is refused."""

    opener = "airflow_provider_megadiff.stores.sql.source:open_source"
    catalog = CatalogSpec(
        "airflow_provider_megadiff.stores.sql.catalog:list_tables", ("table", "query"), {"table": "*"}, "schema"
    )
    repair_opener = "airflow_provider_megadiff.stores.sql.source:open_repair_target"
    capabilities = frozenset(
        {Capability.NARROW_COLUMNS, Capability.COUNT, Capability.FETCH_BY_KEY, Capability.DIGEST, Capability.REPAIR}
    )

    @classmethod
    def find_secrets(cls, settings: Mapping[str, Any]) -> list[str]:
        in_url = isinstance(_hide_if_secret(settings.get("url", "")), SecretStr)
        return [*super().find_secrets(settings), *(["url"] if in_url else [])]

    def portable_settings(self, prefix: str) -> dict[str, Any]:
        """Keep a URL's address, if its password can be cut out. libpq then looks for the password by itself."""
        settings = super().portable_settings(prefix)
        url = reveal(self.url or "")
        if (path := find_sqlite_path(url)) is not None and not url.startswith("jdbc:"):
            return settings | {"url": f"sqlite:///{quote(os.path.abspath(os.path.expanduser(path)))}"}
        bare, removed = _PASSWORD_IN_URL.subn(r"\1@", url)
        if not removed or has_secret(bare) or "@" in bare.partition("@")[2]:
            return settings
        return (
            settings | {"url": bare} | ({} if url.startswith("postgres") else {"password": f"{{{{{prefix}password}}}}"})
        )

    def lineage_name(self, resolve: Resolver) -> LineageName | None:
        """Name the table. A query has no name, nor has a table behind a URL of an unusual form."""
        if self.table is None:
            return None
        address = reveal(self.url or "")
        if self.conn_id:
            found = get_connection(resolve, self.conn_id)
            server = f"{found.host}:{found.port}" if found.port else found.host
            in_parts = f"{found.conn_type}://{server}/{found.schema or ''}"
            address = (found.host or "") if found.conn_type == "jdbc" else in_parts
        if not (url := _ADDRESS.match(address)):
            return None
        scheme, port, table = url["scheme"], url["port"] or "", self.table
        if scheme.startswith("postgres"):
            scheme, port, table = "postgres", port or ":5432", table if "." in table else f"public.{table}"
        return LineageName(f"{scheme}://{url['host']}{port}", ".".join(filter(None, (url["database"], table))))

    @model_validator(mode="after")
    def _check_what_to_read(self) -> Self:
        for first, second in (("conn_id", "url"), ("table", "query")):
            if (getattr(self, first) is None) == (getattr(self, second) is None):
                raise ValueError(f"set either {first!r} or {second!r}, and not both.")
        if self.conn_id and (self.user or self.password or self.iam_region):
            raise ValueError("'user', 'password' and 'iam_region' go with 'url'. A connection has its own login.")
        if self.table and self.table.lstrip().startswith("("):
            raise ValueError("'table' takes a name. Give a subquery as 'query'.")
        if self.partition_column is None and (self.lower_bound, self.upper_bound) != (None, None):
            raise ValueError("'lower_bound' and 'upper_bound' need a 'partition_column'.")
        return self

    @property
    def login(self) -> dict[str, str]:
        """The user and the password, where they are given beside the URL."""
        given = {"user": self.user, "password": self.password}
        return {name: reveal(value) for name, value in given.items() if value is not None}


class PostgresSource(BaseSqlSource):
    """A PostgreSQL table or query. `url` is any that libpq takes, or a `jdbc:postgresql:` URL."""

    type: Literal["postgres"] = "postgres"

    keeps_tags = True

    @property
    def label(self) -> str:
        return f"PostgreSQL table {self.table}" if self.table else "PostgreSQL query"


class JdbcSource(BaseSqlSource):
    """A table or query of any database that has a JDBC driver."""

    type: Literal["jdbc"] = "jdbc"
    driver: Text | None = None
    """The driver's class. The default is the one in `jars` that accepts the URL."""
    jars: Annotated[tuple[Location, ...], BeforeValidator(as_list)] = ()

    @property
    def worker_paths(self) -> tuple[str, ...]:
        return self.jars


def describe_url(url: str) -> Origin:
    """Return the host and the database of a URL, as far as they can be told from a password."""
    found = _ADDRESS.match(url)
    if found is None:
        return Origin(database=find_sqlite_path(url))
    return Origin(
        host=found["host"], port=int(found["port"][1:]) if found["port"] else None, database=found["database"]
    )


def find_sqlite_path(url: str) -> str | None:
    """Return the file of a sqlite:/// or jdbc:sqlite: URL, or None for any other URL."""
    found = _SQLITE_URL.match(url)
    return unquote(found["path"]) if found else None


class SqlSource(BaseSqlSource):
    """A table or query of any SQL connection, or of a postgresql://, mysql://, mariadb://, sqlite:/// or jdbc: URL."""

    type: Literal["sql"] = "sql"
    zero_dates_as_null: bool = False
    """Read MySQL's 0000-00-00 as null. By default it is a value, which equals only another zero date."""
    driver: Text | None = None
    """For a jdbc: URL, the driver's class. The default is the one in `jars` that accepts the URL."""
    jars: Annotated[tuple[Location, ...], BeforeValidator(as_list)] = ()

    keeps_tags = True

    @property
    def worker_paths(self) -> tuple[str, ...]:
        path = find_sqlite_path(reveal(self.url or ""))
        return (*self.jars, path) if path else self.jars
