"""Look up the table that a load writes: its columns, its key, and the tables that refer to it."""

from dataclasses import dataclass

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.stores.sql.postgres.server import Transaction
from airflow_provider_megadiff.stores.sql.postgres.statements import WITH_TREE, select_column_names
from airflow_provider_megadiff.stores.sql.postgres.tags import ColumnTags
from airflow_provider_megadiff.stores.sql.reader.names import list_table_names, quote_table

_MAX_NAME_BYTES = 63

_RELATION = """SELECT nspname::text, relname::text, relkind::text
    FROM pg_catalog.pg_class JOIN pg_catalog.pg_namespace space ON space.oid = relnamespace
    WHERE pg_class.oid = to_regclass($1)"""
_COLUMNS = """SELECT attname::text, format_type(atttypid, atttypmod), attnotnull, attgenerated <> '', attidentity = 'a',
        col_description(attrelid, attnum)
    FROM pg_catalog.pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
_PRIMARY_KEY = f"""SELECT {select_column_names("conrelid", "conkey")} FROM pg_catalog.pg_constraint
    WHERE conrelid = $1::regclass AND contype = 'p'"""
_REFERENCES = f"""{WITH_TREE}
    SELECT conname::text, conrelid::regclass::text, {select_column_names("conrelid", "conkey")},
        {select_column_names("confrelid", "confkey")}, confdeltype IN ('c', 'n', 'd'), conrelid IN (TABLE tree)
    FROM pg_catalog.pg_constraint WHERE contype = 'f' AND confrelid IN (TABLE tree) ORDER BY conparentid, conname"""
_HAS_TRIGGERS = f"""{WITH_TREE}
    SELECT EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid IN (TABLE tree) AND NOT tgisinternal)
        OR EXISTS (SELECT FROM pg_catalog.pg_rewrite WHERE ev_class IN (TABLE tree))"""


@dataclass(frozen=True)
class TableColumn:
    """A column as the table declares it.

    Attributes:
        name: Its name, without quotes.
        sql_type: Its type, as the server writes it.
        is_required: Whether it is NOT NULL.
        is_generated: Whether the server computes its values from the other columns.
        is_always_identity: Whether it takes a given value only in an insert that overrides its sequence.
        comment: Its comment, which may hold tags.
        tags: Those tags.
    """

    name: str
    sql_type: str
    is_required: bool = False
    is_generated: bool = False
    is_always_identity: bool = False
    comment: str | None = None
    tags: ColumnTags = ColumnTags()  # noqa: RUF009 - frozen


@dataclass(frozen=True)
class Reference:
    """A foreign key that points at the table.

    Attributes:
        name: The constraint's name.
        table: The table that has it, as SQL.
        columns: Its columns there.
        targets: The columns that those point at.
        cascades: Whether a delete changes the rows that refer to the deleted one.
        is_own: Whether the table refers to itself.
    """

    name: str
    table: str
    columns: list[str]
    targets: list[str]
    cascades: bool
    is_own: bool


@dataclass(frozen=True)
class Table:
    """A table, or the place of one that does not exist yet."""

    schema_name: str
    name: str
    exists: bool = False
    columns: tuple[TableColumn, ...] = ()
    primary_key: tuple[str, ...] = ()
    references: tuple[Reference, ...] = ()
    has_triggers: bool = False
    """Whether a trigger or a rule may change the rows that are written."""
    has_rows: bool = False

    @property
    def sql(self) -> str:
        """The table's name in statements."""
        return quote_table([self.schema_name, self.name])


def find_table(transaction: Transaction, table: str, label: str) -> Table:
    """Find the table that a user's name stands for, as a source finds it. A missing one is named as it is written."""
    candidates = list_table_names(table)
    if not 1 <= len(candidates[0]) <= 2:
        raise JobError(f"{label}: 'table' takes a name, or a schema and a name, as in sales.orders.")
    for name in candidates[0]:
        check_name(name, label)
    for parts in candidates:
        if found := transaction.execute(_RELATION, quote_table(parts)).fetchone():
            schema_name, name, kind = found
            if kind not in ("r", "p"):
                raise JobError(f"{label} is a view or another kind of relation. Name an ordinary table.")
            return _describe(transaction, Table(schema_name, name), label)
    for parts in candidates:
        named = "SELECT nspname::text FROM pg_catalog.pg_namespace WHERE nspname = coalesce($1::text, current_schema())"
        found = transaction.execute(named, parts[0] if len(parts) == 2 else None).fetchone()
        if found and len(parts) == len(candidates[0]):
            return Table(found[0], candidates[0][-1])
    raise JobError(f"{label}: its schema does not exist. Create the schema, or name another in 'table'.")


def check_name(name: str, label: str) -> None:
    """Refuse a name that the server would cut short, or cannot take."""
    if not name or "\0" in name or len(name.encode()) > _MAX_NAME_BYTES:
        raise JobError(
            f"{label}: PostgreSQL cannot keep the name {name!r}. A name has 1 to {_MAX_NAME_BYTES} bytes, and no "
            "U+0000. Choose another."
        )


def _describe(transaction: Transaction, place: Table, label: str) -> Table:
    columns = tuple(
        TableColumn(*row, tags=ColumnTags.read(row[-1], f"{label}, column {row[0]!r},"))  # type: ignore[misc]
        for row in transaction.execute(_COLUMNS, place.sql)
    )
    (key,) = transaction.execute(_PRIMARY_KEY, place.sql).fetchone() or ((),)
    references = tuple(Reference(*row) for row in transaction.execute(_REFERENCES, place.sql))
    [(has_triggers,)] = transaction.execute(_HAS_TRIGGERS, place.sql)
    [(has_rows,)] = transaction.execute(f"SELECT EXISTS (SELECT FROM {place.sql})")
    return Table(place.schema_name, place.name, True, columns, tuple(key), references, has_triggers, has_rows)
