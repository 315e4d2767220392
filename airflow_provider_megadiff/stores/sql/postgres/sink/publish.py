"""Move staged rows into their table, in the transaction that holds its lock.

Rows are deleted, and never truncated: a reader whose snapshot is older than a TRUNCATE sees an empty table. In every
statement, `old` is a row of the table and `new` is a staged one.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.stores.sql.postgres.sink.catalog import Reference
from airflow_provider_megadiff.stores.sql.postgres.sink.connection import UNCHANGED, WriteTransaction
from airflow_provider_megadiff.stores.sql.postgres.sink.order import list_order_terms
from airflow_provider_megadiff.stores.sql.postgres.sink.plan import LoadedColumn, LoadPlan
from airflow_provider_megadiff.stores.sql.reader.names import quote_name

_NO_ROWS = "SELECT WHERE false"


@dataclass(frozen=True)
class Publisher:
    """Writes one load's rows.

    Attributes:
        transaction: Holds the table's lock.
        plan: The load.
        label: The table's name in messages.
        rows: The staged rows, as a table or a subquery.
    """

    transaction: WriteTransaction
    plan: LoadPlan
    label: str
    rows: str

    def replace_all(self, scope: str) -> None:
        """Delete the table's rows that meet the condition `scope`, and insert the staged ones."""
        if self.plan.table.has_rows:
            self.transaction.execute(f"DELETE FROM {self._table} WHERE {scope}")
        self.transaction.execute(self._build_insert("true"))

    def replace_by_key(self, scope: str) -> None:
        """Write only the difference, so that the rows which other tables refer to never go missing."""
        self._refuse_repeated_keys("Give each key one row, as `compact` does.")
        is_dropped = f"{scope} AND NOT {self._is_staged}"
        for reference in self.plan.table.references:
            if reference.cascades:
                remaining = self._select_remaining(reference.columns, is_dropped)
                self._refuse_cascade(reference, remaining if reference.is_own else reference.table, is_dropped)
        self._write_by_key(is_dropped)

    def delete(self, scope: str) -> None:
        """Delete the table's rows that meet the condition `scope`, for a load that has no rows."""
        for reference in self.plan.table.references:
            if reference.cascades:
                others = f"(SELECT * FROM {self._table} WHERE ({scope}) IS NOT TRUE)"
                self._refuse_cascade(reference, others if reference.is_own else reference.table, scope)
        self.transaction.execute(f"DELETE FROM {self._table} WHERE {scope}")

    def keep_latest(self, table: str) -> tuple["Publisher", int]:
        """Stage in a new table the rows that no other version supersedes, and return them with their number.

        Among equal deltas, a staged row beats the table's. Among staged rows their text decides, so a rerun agrees.
        """
        deltas = self.plan.find(self.plan.schema.delta, "delta")
        query = f"SELECT * FROM {self.rows} new"
        if deltas:
            new, old = (
                [term for own in deltas for term in list_order_terms(own.type.reader, alias)]
                for alias in ("new", "old")
            )
            is_older = f"({', '.join(new)}) < ({', '.join(old)})"
            key, order = _list(self.plan.key, "new"), ", ".join(f"{term} DESC" for term in new)
            query = f"""SELECT DISTINCT ON ({key}) * FROM {self.rows} new
                WHERE NOT EXISTS (SELECT FROM {self._table} WHERE {self._has_same_key} AND {is_older})
                ORDER BY {key}, {order}, ROW(new.*)::text COLLATE "C" DESC"""
        else:
            self._refuse_repeated_keys("Tag a delta, so that the latest version wins, or give each key one row.")
        count = self.transaction.execute(f"CREATE UNLOGGED TABLE {table} AS {query}").rowcount
        self.transaction.execute(f"ANALYZE {table} ({', '.join(own.sql for own in self.plan.key)})")
        return replace(self, rows=table), count

    def merge(self) -> None:
        """Update the rows whose key is staged, and insert the others."""
        if self.plan.table.has_rows:
            self._write_by_key(None)
        else:
            self.transaction.execute(self._build_insert("true"))

    def check_written(self, columns: Sequence[LoadedColumn]) -> None:
        """Fail unless the table now holds the staged values of these columns, which the server could have changed."""
        if not columns or not self._has_unwritten(columns):
            return
        changed = next((own for own in columns if self._has_unwritten([own])), columns[0])
        if changed.column.is_generated or changed.column.is_always_identity:
            cause = "the server sets this column itself, and to another value. Drop the field in a step."
        else:
            cause = "a trigger or rule changed it, or dropped the row. To allow that, set 'verify: false' on the sink."
        raise DataError(
            f"{self.label} failed verification: a value at {changed.source.name!r} is not the one that was sent, "
            f"since {cause} {UNCHANGED}"
        )

    @property
    def _table(self) -> str:
        return f"{self.plan.table.sql} old"

    @property
    def _has_same_key(self) -> str:
        return " AND ".join(f"old.{own.sql} = new.{own.sql}" for own in self.plan.key)

    @property
    def _is_staged(self) -> str:
        return f"EXISTS (SELECT FROM {self.rows} new WHERE {self._has_same_key})"

    def _build_insert(self, condition: str) -> str:
        columns = [own for own in self.plan.columns if not own.column.is_generated]
        return f"""INSERT INTO {self.plan.table.sql} ({", ".join(own.sql for own in columns)}) OVERRIDING SYSTEM VALUE
            SELECT {_list(columns, "new")} FROM {self.rows} new WHERE {condition}"""

    def _build_update(self, condition: str) -> str:
        """Build the update of the rows that differ. Their bytes are compared, since some types have no equality."""
        values = {
            own.sql: f"new.{own.sql}"
            for own in self.plan.columns
            if not (own.column.is_generated or own.column.is_always_identity)
        }
        values |= {quote_name(column.name): f"NULL::{column.sql_type}" for column in self.plan.absent_fields}
        if not values:
            return _NO_ROWS
        before, after = ", ".join(f"old.{name}" for name in values), ", ".join(values.values())
        return f"""UPDATE {self._table} SET {", ".join(f"{name} = {value}" for name, value in values.items())}
            FROM {self.rows} new
            WHERE {condition} AND {self._has_same_key} AND record_image_ne(ROW({before}), ROW({after})) RETURNING 1"""

    def _write_by_key(self, is_dropped: str | None) -> None:
        """Delete, update and insert in one statement, at whose end foreign keys are checked.

        Each part waits for the count of the one before, so that a unique value is given up before it is used again.
        """
        is_new = f"NOT EXISTS (SELECT FROM {self._table} WHERE {self._has_same_key})"
        delete = f"DELETE FROM {self._table} WHERE {is_dropped} RETURNING 1" if is_dropped else _NO_ROWS
        self.transaction.execute(
            f"""WITH deleted AS ({delete}), updated AS ({self._build_update("(SELECT count(*) FROM deleted) >= 0")})
            {self._build_insert(f"(SELECT count(*) FROM updated) >= 0 AND {is_new}")}"""
        )

    def _refuse_repeated_keys(self, cure: str) -> None:
        if self.transaction.has_row(
            f"SELECT FROM {self.rows} new GROUP BY {_list(self.plan.key, 'new')} HAVING count(*) > 1"
        ):
            key = ", ".join(own.source.name for own in self.plan.key)
            raise DataError(f"{self.label}: several of the job's rows have the same key ({key}). {UNCHANGED} {cure}")

    def _refuse_cascade(self, reference: Reference, children: str, is_dropped: str) -> None:
        """Fail if any row of the table or subquery `children` refers to a row that would be deleted."""
        pairs = zip(map(quote_name, reference.columns), map(quote_name, reference.targets), strict=True)
        refers = " AND ".join(f"child.{column} = old.{target}" for column, target in pairs)
        if self.transaction.has_row(f"SELECT FROM {self._table} JOIN {children} child ON {refers} WHERE {is_dropped}"):
            raise DataError(
                f"{self.label}: the load would delete rows that {reference.table} refers to, and its constraint "
                f"{reference.name!r} would pass that on to the rows there. {UNCHANGED} Remove those rows first, "
                "or use 'mode: merge'."
            )

    def _select_remaining(self, names: Sequence[str], is_dropped: str) -> str:
        """Select some columns as the table will have them after the load."""
        loaded = {own.column.name for own in self.plan.columns}
        staged = ", ".join(f"{'new' if name in loaded else 'old'}.{quote_name(name)}" for name in names)
        kept = ", ".join(f"old.{quote_name(name)}" for name in names)
        return f"""(SELECT {staged} FROM {self.rows} new LEFT JOIN {self._table} ON {self._has_same_key}
            UNION ALL SELECT {kept} FROM {self._table} WHERE ({is_dropped}) IS NOT TRUE AND NOT {self._is_staged})"""

    def _has_unwritten(self, columns: Iterable[LoadedColumn]) -> bool:
        compared = [*self.plan.key, *columns]
        staged, held = (f'ROW({_list(compared, alias)})::text COLLATE "C"' for alias in ("new", "old"))
        return self.transaction.has_row(
            f"""SELECT {staged} FROM {self.rows} new
            EXCEPT ALL SELECT {held} FROM {self._table} WHERE {self._is_staged if self.plan.key else "true"}"""
        )


def _list(columns: Iterable[LoadedColumn], alias: str) -> str:
    return ", ".join(f"{alias}.{own.sql}" for own in columns)
