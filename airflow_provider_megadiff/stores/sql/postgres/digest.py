"""Have PostgreSQL sum the SHA-256 digests of its rows, in buckets of keys.

A row's digest covers the very values that a read would send, so it depends on no setting or collation that a read does
not. `record_send` frames them: each has its type and its length, a null has the length -1, and text is in the client's
encoding, which is UTF-8. A parallel worker would keep the server's encoding, but `Server.stream` allows none.
"""

import base64
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.runtime.batches import Batches
from airflow_provider_megadiff.runtime.retries import read_with_retries
from airflow_provider_megadiff.spec.databases import BaseSqlSource
from airflow_provider_megadiff.stores.digest import DigestRequest
from airflow_provider_megadiff.stores.sql.postgres.columns import PostgresColumn
from airflow_provider_megadiff.stores.sql.postgres.server import SettingsBinder
from airflow_provider_megadiff.stores.sql.reader.conditions import Binder, Condition, Family, build_exact_window
from airflow_provider_megadiff.stores.sql.reader.dialect import SqlSplit
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Flags

_HAS_SHA256 = 110_000
"""The first server version that has the function."""
_SPILLS_SUMS = 130_000
"""The first that keeps the sums of groups within `work_mem`."""

_NUMBER_HASHES = {
    Family.INTEGER: "hashint8({0}::int8)",
    Family.FLOAT: "hashfloat8({0}::float8)",
    Family.DECIMAL: "hash_numeric({0}::numeric)",
}
"""These give equal numbers one hash, though their bytes may differ: 1.0 and 1.00, 0 and -0, or two kinds of NaN."""

_SETTINGS = {
    "work_mem": "64MB",
    "jit": "off",  # the time goes into functions, which compiling does not speed up
}
_SUMS_LAYOUT = np.dtype([("bucket", ">i4"), ("rows", ">i8"), ("high", ">i8"), ("low", ">i8")])
"""A bucket is sent as one value, since COPY adds four bytes to every value."""


@dataclass(frozen=True)
class PostgresDigester:
    """Digests a table or query.

    Attributes:
        version: The server's version.
        table: All the rows, in the snapshot that every pass shares.
        parts: The same rows, as the splits that read them.
        obstacle: Why it cannot be digested, if so.
    """

    version: int
    table: SqlSplit[PostgresColumn]
    parts: Sequence[SqlSplit[PostgresColumn]]
    obstacle: str | None = None

    @classmethod
    def of(
        cls,
        source: BaseSqlSource,
        table: SqlSplit[PostgresColumn],
        parts: Sequence[SqlSplit[PostgresColumn]],
        version: int,
    ) -> "PostgresDigester":
        """Prepare to digest the rows in the source's window."""
        if version < _HAS_SHA256:
            return cls(version, table, parts, "is on a PostgreSQL older than 11, which has no SHA-256")
        window = build_exact_window(source, [column.sql_column for column in table.columns], table.dialect.label)
        if window is None:
            return cls(version, table, parts, "has a window that its server cannot apply exactly")
        return cls(version, table.where(*window), [part.where(*window) for part in parts])

    @property
    def max_buckets(self) -> int:
        return 2**20 if self.version >= _SPILLS_SUMS else 2**17

    @cached_property
    def _columns(self) -> dict[str, PostgresColumn]:
        return {column.name: column for column in self.table.columns}

    def describe_form(self, column: str) -> Hashable:
        own = self._columns[column]
        if own.sql_column.family is Family.DECIMAL:  # its digits are sent as text, whatever its precision
            return Family.DECIMAL
        return own.scalar, own.is_array, own.is_nested

    def can_choose_bucket(self, column: str) -> bool:
        own = self._columns[column]
        if own.sql_column.family in _NUMBER_HASHES:
            return True
        # Equal arrays, documents and intervals can be written in several ways.
        return not own.is_array and own.scalar.type not in (None, pa.month_day_nano_interval())

    def count(self) -> int:
        return self.table.count()

    def sum_buckets(self, request: DigestRequest, chosen: Flags | None = None) -> "_BucketSums":
        bucket = self._build_bucket(request)
        rows = self.table if chosen is None else self.table.where(_InBuckets.of(bucket, chosen))
        return _BucketSums(replace(rows, columns=[self._columns[name] for name in request.columns]), bucket, request)

    def read_buckets(self, request: DigestRequest, chosen: Flags) -> list[SqlSplit[PostgresColumn]]:
        condition = _InBuckets.of(self._build_bucket(request), chosen)
        return [part.where(condition) for part in self.parts]

    def _build_bucket(self, request: DigestRequest) -> str:
        """Build the SQL for a row's bucket. Its hashes are quick ones, since they only spread the rows."""
        hashes, others = [], []
        for name in request.bucket_columns:
            column = self._columns[name]
            family = column.sql_column.family
            if family in _NUMBER_HASHES:
                hashes.append(f"coalesce({_NUMBER_HASHES[family].format(column.sql)}, 0)")
            else:
                others.append(column)
        if others:
            hashes.append(f"hashtext(encode({_frame(others)}, 'hex'))")
        weighted = " + ".join(f"{own} * {2 * index + 1}::int8" for index, own in enumerate(hashes))
        return f"(({weighted}) & {request.buckets - 1})::int4"


def _frame(columns: Iterable[PostgresColumn]) -> str:
    return f"record_send(ROW({', '.join(expression for column in columns for expression in column.select())}))"


def _sum_half(start: int) -> str:
    """Build the SQL that sums eight bytes of each digest, modulo 2^64.

    They are summed as two words of 32 bits and then joined. That takes the server a quarter less time than one sum of
    64 bits, for which it would parse hex and use `numeric`.
    """
    low, high = (
        f"sum({' | '.join(f'(get_byte(digest, {first + index}) << {8 * index})' for index in range(4))})"
        for first in (start, start + 4)
    )
    return f"(({high} + ({low} >> 32)) << 32) | ({low} & {2**32 - 1})"


def _bind_bytes(binder: Binder, value: bytes) -> str:
    return f"(SELECT decode({binder.bind(base64.b64encode(value).decode())}, 'base64'))"  # a subquery runs only once


@dataclass(frozen=True)
class _InBuckets:
    """The rows whose bucket has its bit set."""

    bucket: str
    bits: bytes

    @classmethod
    def of(cls, bucket: str, chosen: Flags) -> Condition:
        return cls(bucket, np.packbits(chosen, bitorder="little").tobytes())

    def to_sql(self, binder: Binder) -> str:
        # The planner never moves a subquery on the row into a view or query. It would move a bare condition below a
        # GROUP BY or DISTINCT, and there split a group whose keys are equal but have other bytes, as in `citext`.
        return f"(SELECT get_bit({_bind_bytes(binder, self.bits)}, {self.bucket}) = 1)"


@dataclass(frozen=True)
class _BucketSums:
    """The split that gives the sums. It is one statement, since each part of a table would send every bucket."""

    rows: SqlSplit[PostgresColumn]
    bucket: str
    request: DigestRequest

    def read(self) -> Batches:
        dialect, binder = self.rows.dialect, SettingsBinder()
        salted = f"{_bind_bytes(binder, self.request.salt)} || {_frame(self.rows.columns)}"
        digests = self.rows.build_statement([f"{self.bucket} AS bucket", f"sha256({salted}) AS digest"], binder)
        packed = f"int4send(bucket) || int8send(count(*)) || int8send({_sum_half(8)}) || int8send({_sum_half(0)})"
        # Without OFFSET 0, the server would work out each digest again for each of its bytes.
        statement = f"SELECT {packed} FROM ({digests} OFFSET 0) digests GROUP BY bucket"
        binder.values |= _SETTINGS
        for batch in read_with_retries(partial(dialect.stream, statement, binder, ()), dialect.label):
            sums = np.frombuffer(arrays.text_bytes(batch.column(0).view(pa.string()))[0], _SUMS_LAYOUT)
            yield pa.record_batch({name: sums[name].astype(np.int64) for name in _SUMS_LAYOUT.names or ()})

    def location(self, row: int) -> str:
        return f"{self.rows.dialect.label}, digest {row + 1}"
