"""A table of results, which reads nothing until it is asked for rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context
from functools import partial
from operator import methodcaller
from os import PathLike, fspath
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.fs.paths import locate
from airflow_provider_megadiff.report.csv import write_csv
from airflow_provider_megadiff.spec.access import no_connections
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json import canonical
from airflow_provider_megadiff.values.json.documents import json_types
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.schema import find_name

if TYPE_CHECKING:
    import pandas
    import polars
    from pyspark.sql import DataFrame, SparkSession

BatchReader = Callable[[], Iterable[pa.RecordBatch]]

_DISPLAYED_ROWS = 10
_ANY_NUMBER = Context(MAX_PREC, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[])


@dataclass(frozen=True, repr=False)
class ResultTable:
    """Rows of a comparison. A method that returns a table leaves this one as it is.

    Anything that reads an Arrow stream reads this: `pyarrow.table(t)`, `polars.DataFrame(t)` or DuckDB.
    """

    schema: pa.Schema
    _parts: Sequence[BatchReader]
    _on_executors: bool = False
    """Whether Spark's executors can read the parts."""

    def __repr__(self) -> str:
        return f"ResultTable(columns={self.schema.names})"

    def _repr_html_(self) -> str:
        """Show the first rows in a notebook."""
        from airflow_provider_megadiff.report.notebook import render_table

        rows = self.head(_DISPLAYED_ROWS + 1).to_arrow()
        first = rows.slice(0, _DISPLAYED_ROWS)
        columns = {field.name: to_texts(first[field.name].combine_chunks(), field).to_pylist() for field in self.schema}
        return render_table(columns, has_more=len(rows) > _DISPLAYED_ROWS)

    def __len__(self) -> int:
        """Count the rows, by reading them a batch at a time."""
        return sum(map(len, self._read()))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_reader().__arrow_c_stream__(requested_schema)

    def to_reader(self) -> pa.RecordBatchReader:
        """Stream the rows, one batch at a time."""
        return pa.RecordBatchReader.from_batches(self.schema, self._read())

    def to_arrow(self) -> pa.Table:
        """Read all the rows into an Arrow table."""
        return pa.Table.from_batches(self._read(), self.schema)

    def to_pandas(self) -> "pandas.DataFrame":
        """Read all the rows into a pandas frame. Its columns keep their Arrow types, so no integer becomes a float."""
        import pandas

        return self.to_arrow().to_pandas(types_mapper=pandas.ArrowDtype)

    def to_polars(self) -> "polars.DataFrame":
        """Read all the rows into a polars frame."""
        import polars

        return polars.DataFrame(self.to_arrow())

    def to_spark(self, spark: "SparkSession") -> "DataFrame":
        """Make a DataFrame. Executors read what a Spark job saved in `out`; other rows pass through the driver."""
        from airflow_provider_megadiff.engines.spark.results import to_frame

        return to_frame(spark, self.schema, self._parts, self._on_executors)

    def head(self, rows: int = 5) -> "ResultTable":
        """Keep only the first rows. Reading it stops after them."""
        if rows < 0:
            raise JobError(f"head() needs a number of rows that is 0 or more, not {rows}.")

        def read() -> Iterator[pa.RecordBatch]:
            room = rows
            for batch in self._read():
                yield batch.slice(0, room)
                room -= len(batch)
                if room <= 0:
                    return

        return ResultTable(self.schema, [read])

    def select(self, *columns: str) -> "ResultTable":
        """Keep only these columns, in this order."""
        names = self._find_columns(columns)
        schema = pa.schema([self.schema.field(name) for name in names])
        return stack_tables(schema, (self, methodcaller("select", names)))

    def drop(self, *columns: str) -> "ResultTable":
        """Leave out these columns. They were still compared: to prevent that, use the job's `ignore`."""
        dropped = self._find_columns(columns)
        return self.select(*(name for name in self.schema.names if name not in dropped))

    def order_by(self, *columns: str, descending: bool = False) -> "ResultTable":
        """Sort the rows, with nulls last. Reading the result holds the whole table in memory."""
        names = self._find_columns(columns)

        def read() -> Iterator[pa.RecordBatch]:
            table = self.to_arrow()
            keys = pa.table({name: _sort_key(table[name], self.schema.field(name)) for name in names})
            order = pc.sort_indices(keys, [(name, "descending" if descending else "ascending") for name in names])
            yield from table.take(order).to_batches()

        return ResultTable(self.schema, [read])

    def with_repeats(self) -> "ResultTable":
        """Keep each distinct row once, and count it in a last column `repeats`. This is done in memory."""
        field = pa.field(unused_name("repeats", self.schema.names), pa.int64())

        def read() -> Iterator[pa.RecordBatch]:
            table = self.to_arrow()
            rows = pa.chunked_array(map(_row_texts, table.to_batches()), pa.large_string()).combine_chunks()
            _, firsts, repeats = np.unique(rows.dictionary_encode().indices, return_index=True, return_counts=True)
            yield from table.take(firsts).append_column(field, [repeats]).to_batches()

        return ResultTable(self.schema.append(field), [read])

    def save_csv(self, path: str | PathLike[str], *, separator: str = ",", escape_formulas: bool = True) -> None:
        """Write one CSV file with a header. Null is an empty cell, and the empty string is `""`.

        With `escape_formulas`, text that a spreadsheet would run, or that starts with `'`, gets a `'` in front.
        """
        if len(separator.encode()) != 1 or separator in '"\r\n':
            raise JobError(f"The separator {separator!r} must be one ASCII character, and no quote or line end.")
        with locate(fspath(path), None, no_connections).open("wb") as file:
            write_csv(self.schema, self._read(), file, separator, escape_formulas)

    def _read(self) -> Iterator[pa.RecordBatch]:
        return (batch for part in self._parts for batch in part())

    def _find_columns(self, columns: Iterable[str]) -> list[str]:
        names = []
        for column in columns:
            if (name := find_name(column, self.schema.names)) is None:
                raise JobError(f"There is no column {column!r}. {suggest(column, self.schema.names)}")
            names.append(name)
        if not names:
            raise JobError("A table needs at least one column. Name one, or drop fewer.")
        return list(dict.fromkeys(names))


def stack_tables(
    schema: pa.Schema, *tables: tuple[ResultTable, Callable[[pa.RecordBatch], pa.RecordBatch]]
) -> ResultTable:
    """Append tables to one another. Each comes with a function that converts its batches to `schema`."""
    parts = [partial(_read_reshaped, part, reshape) for table, reshape in tables for part in table._parts]
    return ResultTable(schema, parts, all(table._on_executors for table, _ in tables))


def _read_reshaped(part: BatchReader, reshape: Callable[[pa.RecordBatch], pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    return map(reshape, part())


def unused_name(name: str, taken: list[str]) -> str:
    """Name a column of our own, adding underscores until no column of the user's has that name."""
    return unused_name(f"{name}_", taken) if name in taken else name


def holds_documents(field: pa.Field) -> bool:
    """Tell whether a column of a result holds canonical text."""
    return (field.metadata or {}).get(b"megadiff.kind") == b"document"


def to_texts(values: pa.Array, field: pa.Field) -> pa.Array:
    """Return a column of a result as canonical text."""
    return (values if holds_documents(field) else render(values)).fill_null("null")


def _row_texts(batch: pa.RecordBatch) -> pa.Array:
    return pc.binary_join_element_wise(*(render(array).fill_null("null") for array in batch.columns), ",").cast(
        pa.large_string()
    )


def _sort_key(column: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
    if holds_documents(field):
        return _document_ranks(column)
    if pa.types.is_nested(field.type) or pa.types.is_interval(field.type) or isinstance(field.type, pa.UuidType):
        return pa.chunked_array(map(render, column.chunks), pa.string())
    return column


def _document_ranks(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Rank canonical texts by JSON type, and then numbers by value and strings by content."""
    distinct = texts.unique().drop_null()
    numbers = arrays.matching(distinct, "-?[0-9I].*")
    contents = pc.coalesce(canonical.content(distinct), distinct).to_pylist()
    keys = [
        (kind, 0, _ANY_NUMBER.create_decimal(text)) if number else (kind, 1, text)
        for kind, number, text in zip(json_types(distinct).tolist(), numbers, contents, strict=True)
    ]
    return pc.index_in(texts, distinct.take(pa.array(sorted(range(len(keys)), key=keys.__getitem__), pa.int64())))
