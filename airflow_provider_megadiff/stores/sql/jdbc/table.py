"""A table or query of any database that has a JDBC driver."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import DataError, JobError, suggest
from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.runtime.retries import resumed, retried
from airflow_provider_megadiff.spec.access import JdbcAccess
from airflow_provider_megadiff.spec.databases import SqlSource
from airflow_provider_megadiff.stores.base import OpenSource
from airflow_provider_megadiff.stores.sql.conditions import Condition, InList, SqlColumn, where
from airflow_provider_megadiff.stores.sql.faults import PERMISSION_DENIED, Stage, is_transient
from airflow_provider_megadiff.stores.sql.jdbc.columns import JdbcColumn
from airflow_provider_megadiff.stores.sql.jdbc.database import Database, Markers
from airflow_provider_megadiff.stores.sql.jdbc.jvm import JavaError
from airflow_provider_megadiff.stores.sql.jdbc.types import describe
from airflow_provider_megadiff.stores.sql.keys import key_conditions, match_as_utf8
from airflow_provider_megadiff.stores.sql.names import label_of, quoted, subquery, table_spellings
from airflow_provider_megadiff.stores.sql.ranges import partition_ranges, position_of, schema_of, window_ranges
from airflow_provider_megadiff.values.bad_rows import BadRows
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.tables import batch_of, check_names

_MOST_PARAMETERS = 500
"""In one IN list. Oracle takes 1,000, and SQL Server 2,100 in a whole statement."""
_NANOSECOND_RANGE = 2**63 // 10**9 - 86_400


@dataclass(frozen=True)
class _Share:
    database: Database
    relation: str
    columns: Sequence[JdbcColumn]
    conditions: Sequence[Condition]
    part: str = ""

    def read(self) -> Batches:
        rows = 0
        try:
            for batch in self._select(self.columns):
                rows += batch.num_rows
                yield batch
        except BadRows as bad:
            raise DataError(
                f"{self.location(rows + int(bad.rows.argmax()))}, column {bad.field!r}: {bad.cause}"
            ) from None

    def location(self, row: int) -> str:
        return f"{self.database.label}, {self.part}row {row + 1}"

    def extremes(self, operand: SqlColumn) -> list[str | None]:
        """The least and the greatest value of a column, as canonical text."""
        column = next(column for column in self.columns if column.sql == operand.sql)
        try:
            [batch] = self._select([replace(column, name=end, sql=f"{end}({column.sql})") for end in ("MIN", "MAX")])
        except BadRows as bad:
            raise DataError(f"{self.database.label}, column {column.name!r}: {bad.cause}") from None
        return [column_texts(column.operand.column, values)[0].as_py() for values in batch.columns]

    def _select(self, columns: Sequence[JdbcColumn]) -> Batches:
        markers, expressions = Markers(), ", ".join(column.select.format(column.sql) for column in columns)
        sql = f"SELECT {expressions} FROM {self.relation} s{where(self.conditions, markers)}"
        for texts in resumed(partial(self.database.stream, sql, markers.values, columns), self.database.label):
            yield batch_of({column.name: column.decoded(texts[column.name]) for column in columns}, len(texts))

    def with_keys(self, keys: pa.Table) -> Sequence["_Share | _Exactly"]:
        """The key column with the most values is looked up in as many statements as that takes."""
        found = key_conditions([column.operand for column in self.columns], keys)
        lists = sorted((c for c in found if isinstance(c, InList)), key=lambda among: -len(among.values))
        short = [among for among in lists[1:3] if len(among.values) <= _MOST_PARAMETERS]
        others = [*self.conditions, *short, *(condition for condition in found if not isinstance(condition, InList))]
        if not lists:
            return [replace(self, conditions=others)]
        longest = lists[0]
        chunks = [
            InList(longest.operand, longest.values[start : start + _MOST_PARAMETERS], longest.nulls and not start)
            for start in range(0, max(len(longest.values), 1), _MOST_PARAMETERS)
        ]
        return [_Exactly(self._look_up([*others, chunk]), chunk) for chunk in chunks]

    def _look_up(self, conditions: Sequence[Condition]) -> "_Share":
        utf8_hex = self.database.quirks.utf8_hex
        return replace(self, conditions=[match_as_utf8(condition, utf8_hex) for condition in conditions])


@dataclass(frozen=True)
class _Exactly:
    """Only the rows with the very strings asked for. If a database ignores case, two lookups could find one row."""

    share: _Share
    among: InList

    def read(self) -> Batches:
        name, strings = self.among.operand.column.name, [v for v in self.among.values if isinstance(v, str)]
        for batch in self.share.read():
            yield batch.filter(pc.is_in(batch[name], pa.array([*strings, None]))) if strings else batch

    def location(self, row: int) -> str:
        return self.share.location(row)


@contextmanager
def open_jdbc(source: SqlSource, way_in: JdbcAccess) -> Iterator[OpenSource]:
    if source.iam_region:
        raise JobError("'iam_region' works only with PostgreSQL, read without its Java driver.")
    if source.partitions not in (None, 1) and not source.partition_column:
        raise JobError("A JDBC source needs a 'partition_column' to be read in several 'partitions'.")
    database = Database(way_in, label_of(source, "JDBC"), source.accept_row_security)
    relation, columns = retried(partial(_describe, source, database))
    window = window_ranges(source, [column.operand for column in columns], database.label)
    whole = _Share(database, relation, columns, window)
    whole = replace(whole, columns=[_fitted(whole, column) for column in columns])
    operands = [column.operand for column in whole.columns]
    shares = [whole]
    if source.partition_column:
        ranges = partition_ranges(source, operands, database.label, whole.extremes)
        shares = [replace(whole, conditions=[*window, *own], part=f"part {n}, ") for n, own in enumerate(ranges, 1)]
    yield OpenSource(database.label, schema_of(operands), shares, fetch=whole.with_keys)


def _describe(source: SqlSource, database: Database) -> tuple[str, list[JdbcColumn]]:
    with database.connect(Stage.PLANNING) as connection:
        mark = str(connection.getMetaData().getIdentifierQuoteString()).strip() or '"'
        relation = (
            _find_table(connection, source.table, mark, database) if source.table else subquery(source.query or "")
        )
        with database.result(connection, f"SELECT * FROM {relation} s WHERE 1 = 0") as rows:
            metadata = rows.getMetaData()
            names = [str(metadata.getColumnLabel(number + 1)) for number in range(metadata.getColumnCount())]
            check_names(names, database.label)
            selected = enumerate((f"s.{quoted(name, mark)}" for name in names), 1)
            return relation, [database.quirks.mend(describe(metadata, number, sql)) for number, sql in selected]


def _find_table(connection: Any, table: str, mark: str, database: Database) -> str:
    failures = []
    for spelling in table_spellings(table, mark):
        try:
            with database.result(connection, f"SELECT * FROM {spelling} s WHERE 1 = 0"):
                return spelling
        except JavaError as error:
            state = database.find_state(error)
            if is_transient(state) or state == PERMISSION_DENIED:
                raise  # the table may well exist, and another spelling could name a different one
            failures.append(error)
            with suppress(JavaError):
                connection.rollback()
    listed = connection.getMetaData().getTables(None, None, "%", ["TABLE", "VIEW"])
    names: list[str] = []
    while len(names) < 10_000 and listed.next():
        names.append(str(listed.getString("TABLE_NAME")))
    bare = table.rpartition(".")[2]
    if bare.casefold() in map(str.casefold, names):  # so the database's own message says more
        raise failures[0]
    raise JobError(f"{database.label}: there is no such table or view. {suggest(bare, names)}")


def _fitted(whole: _Share, column: JdbcColumn) -> JdbcColumn:
    """A timestamp of nanoseconds becomes canonical text if it has values, such as 9999-12-31, that Arrow's lack."""
    if not column.has_nanoseconds:
        return column
    as_text = column.as_text()
    ends = [position_of(column.operand, text) for text in replace(whole, columns=[as_text]).extremes(column.operand)]
    return as_text if any(end is not None and abs(end) > _NANOSECOND_RANGE for end in ends) else column
