"""What the reader needs from each kind of database: describe, select, bind and stream."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, Self, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import DataError, MegadiffError
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.runtime.retries import read_with_retries
from airflow_provider_megadiff.spec.databases import BaseSqlSource
from airflow_provider_megadiff.spec.summary import Origin
from airflow_provider_megadiff.stores.digest import Digester
from airflow_provider_megadiff.stores.sql.reader.conditions import Binder, Condition, InList, SqlColumn, build_where
from airflow_provider_megadiff.values.bad_rows import BadRows
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.tables import batch_of


@dataclass(frozen=True)
class DialectColumn(ABC):
    """How one column travels from the database to Arrow.

    Attributes:
        name: Its name in the source's schema.
        sql: Its expression in statements.
        nulled_zero_dates: How many zero dates planning found in it that are read as null, as the source asked.
    """

    name: str
    sql: str
    nulled_zero_dates: int = field(default=0, kw_only=True)

    @property
    @abstractmethod
    def sql_column(self) -> SqlColumn:
        """The column as the schema and the conditions see it."""

    def select(self) -> list[str]:
        """Return the expressions that fetch the column's values."""
        return [self.sql]

    def with_marks(self) -> Self:
        """Make a document column mark its bytes, as `values.json.marks` describes. Most have none."""
        return self

    @abstractmethod
    def decode(self, received: Iterator[pa.Array]) -> pa.Array:
        """Build the column's values, taking one array for each expression of `select`.

        Raises:
            BadRows: Some values do not fit the column's type.
        """


C = TypeVar("C", bound=DialectColumn)
B = TypeVar("B", bound=Binder)


class Dialect(ABC, Generic[C, B]):
    """The way to one database. It is sent to workers, so it is picklable and holds no connection.

    Every method raises the driver's errors as megadiff's, and a `RetryableError` where another attempt may succeed.
    """

    label: str
    """The source's name in messages."""

    @property
    @abstractmethod
    def name(self) -> str:
        """The dialect's name in a summary."""

    @property
    @abstractmethod
    def is_verified(self) -> bool:
        """Whether megadiff's tests show, against a real server and this driver, that values arrive exact."""

    @property
    def origin(self) -> Origin:
        """The server and the database, for a summary."""
        return Origin()

    @property
    def max_list_size(self) -> int | None:
        """The most values in one IN list. None if there is no limit and strings are compared exactly."""
        return 500  # Oracle takes 1,000, and SQL Server 2,100 in a whole statement

    @property
    def utf8_hex(self) -> str | None:
        """The SQL for a string's UTF-8 bytes in hex, if the database refuses a key outside its character set."""
        return None

    @abstractmethod
    def open_planner(self) -> AbstractContextManager["Planner[C]"]:
        """Start to plan a read."""

    @abstractmethod
    def create_binder(self) -> B:
        """Create the binder for one statement."""

    @abstractmethod
    def stream(self, statement: str, binder: B, columns: Sequence[C]) -> Generator[pa.RecordBatch]:
        """Run a statement on a read-only connection of its own, and yield an array for each selected expression.

        The same rows must always give the same batches, so that a read that was cut off can be resumed. If the result
        ends early, this must raise.

        Args:
            statement: The SELECT.
            binder: Holds its values.
            columns: The columns that it selects. There are none if it selects only numbers, such as counts.
        """


@dataclass(frozen=True)
class SqlSplit(Generic[C]):
    """The rows of a table or query that meet some conditions.

    Attributes:
        dialect: The database.
        from_item: The table or query, with the alias that the columns use.
        columns: The columns to read.
        conditions: All of them must hold.
        part: The split's number in messages, if the source has several.
        exact_keys: A lookup of strings that is applied again to the rows that arrive. Where a database ignores case,
            accents or trailing spaces, two lookups could otherwise both find one row.
    """

    dialect: Dialect[C, Any]
    from_item: str
    columns: Sequence[C]
    conditions: Sequence[Condition] = ()
    part: int | None = None
    exact_keys: InList | None = None

    def read(self) -> Batches:
        first_row = 0
        expressions = [expression for column in self.columns for expression in column.select()]
        for received in self.run(expressions or ["1"], self.columns):
            batch = self._decode(received, first_row)
            first_row += batch.num_rows
            if self.exact_keys:
                keys = batch[self.exact_keys.column.column.name]
                batch = batch.filter(pc.is_in(keys, pa.array([*self.exact_keys.values, None], keys.type)))
            yield batch

    def location(self, row: int) -> str:
        part = f"part {self.part}, " if self.part else ""
        return f"{self.dialect.label}, {part}row {row + 1}"

    def where(self, *conditions: Condition) -> "SqlSplit[C]":
        """Narrow the split by more conditions."""
        return replace(self, conditions=[*self.conditions, *conditions])

    def with_marks(self) -> "SqlSplit[C]":
        """Make the split tell bytes from strings in its document columns."""
        return replace(self, columns=[column.with_marks() for column in self.columns])

    def build_statement(self, expressions: Sequence[str], binder: Binder) -> str:
        """Build the statement that selects these expressions from the split's rows."""
        return f"SELECT {', '.join(expressions)} FROM {self.from_item}{build_where(self.conditions, binder)}"

    def count(self) -> int:
        """Count the rows at the server."""
        return self.aggregate(["COUNT(*)"])[0]

    def aggregate(self, expressions: Sequence[str]) -> list[int]:
        """Run aggregates that give whole numbers, such as counts. Null gives 0."""
        [batch] = self.run(expressions, ())
        return [int(values[0].as_py() or 0) for values in batch.columns]

    def run(self, expressions: Sequence[str], columns: Sequence[C]) -> Batches:
        """Select expressions from the split's rows, and resume after a transient error. Nothing is decoded."""
        binder = self.dialect.create_binder()
        statement = self.build_statement(expressions, binder)
        return read_with_retries(partial(self.dialect.stream, statement, binder, columns), self.dialect.label)

    def _decode(self, received: pa.RecordBatch, first_row: int) -> pa.RecordBatch:
        arrays, decoded = iter(received.columns), {}
        for column in self.columns:
            try:
                decoded[column.name] = column.decode(arrays)
            except BadRows as bad:
                location = self.location(first_row + int(bad.rows.argmax()))
                raise DataError(f"{location}, column {column.name!r}: {bad.cause}") from None
            except MegadiffError as error:
                raise type(error)(f"{self.dialect.label}, column {column.name!r}: {error}.") from None
        return batch_of(decoded, received.num_rows)


class Planner(ABC, Generic[C]):
    """Looks a source up before it is read. A dialect overrides the steps in which its database can do better."""

    table_key: tuple[str, ...] = ()
    """The columns of the table's primary key, in its order. `describe` sets it."""

    @abstractmethod
    def describe(self, source: BaseSqlSource) -> SqlSplit[C]:
        """Find the source's table or query, and return all its rows, with the types that the columns declare."""

    def fit_types(self, split: SqlSplit[C]) -> Sequence[C]:
        """Return the split's columns, widened where its rows hold values that the declared types cannot."""
        return split.columns

    def find_bounds(self, split: SqlSplit[C], column: C) -> Sequence[str | None]:
        """Find the least and the greatest value of a column, as text."""
        ends = [replace(column, name=end, sql=f"{end}({column.sql})") for end in ("MIN", "MAX")]
        try:
            [received] = split.run([expression for end in ends for expression in end.select()], ends)
            arrays = iter(received.columns)
            return [column_texts(column.sql_column.column, column.decode(arrays))[0].as_py() for _ in ends]
        except BadRows as bad:
            raise DataError(f"{split.dialect.label}, column {column.name!r}: {bad.cause}") from None

    def split_storage(self, source: BaseSqlSource) -> Sequence[Condition] | None:
        """Build a condition for each part of a source without a partition column. None if the database cannot."""
        return None

    @contextmanager
    def share_snapshot(self, split: SqlSplit[C]) -> Iterator[SqlSplit[C]]:
        """Make every read of the split see the same data until the context ends, if the database can."""
        yield split

    def create_digester(
        self, source: BaseSqlSource, table: SqlSplit[C], parts: Sequence[SqlSplit[C]]
    ) -> Digester | None:
        """Prepare to digest a table whose snapshot is shared, and which `parts` read. None if the database cannot."""
        return None
