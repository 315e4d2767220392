"""What a store says about its tables, if its spec declares a `catalog`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name

from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.source import Source


@dataclass(frozen=True)
class CatalogRequest:
    """The tables that a job asks about.

    Attributes:
        scope: The schema or prefix to list. None means the whole store.
        is_wanted: Tells by its name whether a table will be compared. The others are listed too, but need no details.
    """

    scope: str | None = None
    is_wanted: Callable[[str], bool] = lambda _: True


@dataclass(frozen=True)
class ForeignKey:
    """Columns that refer to those of a table, which has its name in the catalog."""

    columns: tuple[str, ...]
    table: str
    referred: tuple[str, ...]


@dataclass
class TableInfo:
    """One table. Whatever the store cannot know or does not have is None, and is then not compared.

    Attributes:
        name: The name by which it pairs with a table of the other side.
        settings: What its source needs besides the side's own settings, such as `table` or `path`.
        is_view: A view is compared only with a table, or when the job names it.
        nullable: For every column, whether it may be null.
        primary_key: Empty if the table has none.
        unique_keys: Those that hold for all rows and whole columns, besides the primary key.
        foreign_keys: Its references to other tables.
        lagging_sequences: The columns that already hold the next value of their sequence, or a later one.
        unchecked_sequences: The columns for which this login could not find that out.
    """

    name: str
    settings: Mapping[str, str]
    is_view: bool = False
    nullable: dict[str, bool] | None = None
    primary_key: tuple[str, ...] | None = None
    unique_keys: list[tuple[str, ...]] | None = None
    foreign_keys: list[ForeignKey] | None = None
    lagging_sequences: list[str] = field(default_factory=list)
    unchecked_sequences: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Catalog:
    """The tables of one side.

    Attributes:
        label: What to call the side in reports, such as its host and database. Holds no secret.
        tables: Each has a name of its own.
        skipped: By cause, the names of what is not a table, such as a README.
        incomplete: Why there may be more tables than these, such as a login that cannot see them all.
        address: Tells the store from others, where the label may not. It is only hashed, and holds no secret.
    """

    label: str
    tables: Sequence[TableInfo]
    skipped: Mapping[str, list[str]] = field(default_factory=dict)
    incomplete: str | None = None
    address: str = field(default="", repr=False)


def list_tables(source: Source, resolve: Resolver, request: CatalogRequest) -> Catalog:
    """List the tables of the store that a source's settings lead to."""
    assert source.catalog is not None
    catalog: Catalog = resolve_name(source.catalog.lister)(source, resolve, request)
    return catalog
