"""The result that `compare` returns."""

import weakref
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from os import PathLike, fspath
from typing import TYPE_CHECKING, Literal, Self

import pyarrow as pa

from airflow_provider_megadiff.diff.evidence import Evidence
from airflow_provider_megadiff.diff.matching.output import SavedPart
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.jobs.compare.tables import ResultTable, holds_documents, stack_tables, unused_name
from airflow_provider_megadiff.report.terminal import summary_text
from airflow_provider_megadiff.spec.result_files import REPORT_FILE
from airflow_provider_megadiff.spec.summary import SIDES, Summary
from airflow_provider_megadiff.values.json import canonical
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.paths import format_path

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile


class Comparison:
    """The outcome of a comparison. Its tables are read from the saved difference, never from the sources again.

    Without `out`, the difference is kept in a temporary folder, until `close` or until nothing refers to it.
    """

    def __init__(
        self,
        summary: Summary,
        evidence: Evidence,
        folder: FilePath | None,
        cleanup: Callable[[], None] | None = None,
        *,
        parts: Collection[SavedPart],
        on_spark: bool = False,
    ) -> None:
        """Keep a result. Only `parts` are read, since the folder may later hold those of another run."""
        self.summary = summary
        self.evidence = evidence
        self._folder, self._parts, self._on_spark = folder, parts, on_spark
        self._cleanup = weakref.finalize(self, cleanup) if cleanup else None

    def __repr__(self) -> str:
        return summary_text(self.summary)

    def _repr_html_(self) -> str:
        """Show the report in a notebook."""
        from airflow_provider_megadiff.report.notebook import embed_page

        return embed_page(self.to_html())

    def __bool__(self) -> bool:
        raise TypeError("A comparison is neither true nor false. Use its `matches` or `passed`.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Remove the temporary folder, if there is one. What is in `out` stays."""
        if self._cleanup:
            self._cleanup()

    @property
    def verdict(self) -> Literal["match", "differ"]:
        """`match` if no row and no column differs, and otherwise `differ`."""
        return self.summary.verdict

    @property
    def matches(self) -> bool:
        """Whether the verdict is `match`."""
        return self.summary.verdict == "match"

    @property
    def passed(self) -> bool:
        """Whether the differences are within the job's limits. Without limits, only a match passes."""
        return self.summary.passed

    @property
    def report_path(self) -> str | None:
        """Where the HTML report is, if the job has `out`."""
        return None if self._folder is None or self._cleanup else str(self._folder / REPORT_FILE)

    @property
    def left_only(self) -> ResultTable:
        """The rows that the right side lacks, once for each repeat, as the left source holds them."""
        return self._table("left_only")

    @property
    def right_only(self) -> ResultTable:
        """The rows that the left side lacks, once for each repeat, as the right source holds them."""
        return self._table("right_only")

    @property
    def changes(self) -> ResultTable:
        """A row for each differing path of each changed row: key, path, left, right, reason and pattern."""
        return self._table("changes")

    @property
    def side_by_side(self) -> ResultTable:
        """Every differing row: `difference`, the key columns, and then `left.name` and `right.name` for each other."""
        pairs, left_only, right_only = self._table("pairs"), self.left_only, self.right_only
        own = {"left": left_only.schema, "right": right_only.schema}
        names = left_only.schema.names
        keys = [name for key in self.summary.keys for name in names if key in (name, format_path((name,)))]
        others = [(side, name) for name in names if name not in keys for side in SIDES]
        key_fields = [_shared_field(own["left"].field(name), own["right"].field(name)) for name in keys]
        fields = [own[side].field(name).with_name(unused_name(f"{side}.{name}", keys)) for side, name in others]
        schema = pa.schema([(unused_name("difference", keys), pa.string()), *key_fields, *fields])

        def build_batch(difference: str, **sides: pa.StructArray) -> pa.RecordBatch:
            first, rows = next(iter(sides.items()))
            cells = [_convert_key(rows.field(key.name), own[first].field(key.name), key) for key in key_fields]
            for side, name in others:
                cells.append(
                    sides[side].field(name) if side in sides else pa.nulls(len(rows), own[side].field(name).type)
                )
            return pa.record_batch([pa.repeat(difference, len(rows)), *cells], schema)

        return stack_tables(
            schema,
            (pairs, lambda batch: build_batch("changed", left=batch["left"], right=batch["right"])),
            (left_only, lambda batch: build_batch("left_only", left=batch.to_struct_array())),
            (right_only, lambda batch: build_batch("right_only", right=batch.to_struct_array())),
        )

    @property
    def column_statistics(self) -> ResultTable:
        """For each compared column, the paired rows in which it is `changed` and `equal`, most changed first."""
        summary = self.summary
        changed = {name: summary.column_changes.get(name, 0) for name in summary.columns}
        rows = [
            {"column": name, "changed": changed[name], "equal": summary.equal + summary.changed - changed[name]}
            for name in sorted(changed, key=lambda name: -changed[name])
        ]
        schema = pa.schema({"column": pa.string(), "changed": pa.int64(), "equal": pa.int64()})
        return ResultTable(schema, [pa.Table.from_pylist(rows, schema).to_batches])

    def to_html(self) -> str:
        """Render the report as one self-contained page."""
        return self._html

    @cached_property
    def _html(self) -> str:
        from airflow_provider_megadiff.report.html import render_html

        return render_html(self.summary, self.evidence)

    def save_csv(self, folder: str | PathLike[str], *, separator: str = ",", escape_formulas: bool = True) -> None:
        """Write left_only.csv, right_only.csv, changes.csv and side_by_side.csv, as `ResultTable.save_csv` does."""
        for name in ("left_only", "right_only", "changes", "side_by_side"):
            table: ResultTable = getattr(self, name)
            table.save_csv(f"{fspath(folder)}/{name}.csv", separator=separator, escape_formulas=escape_formulas)

    def _table(self, name: str) -> ResultTable:
        if self._folder is None or self.summary.count_only:
            cure = "without 'count_only'" if self.summary.count_only else "with 'out', which a Spark cluster needs"
            raise JobError(f"This comparison kept no rows. Compare again {cure}.")
        self._check_open()
        parts = [self._folder / name / part.name for part in self._parts if part.table == name]
        with _open_part(parts[0]) as first:
            schema = first.schema_arrow
        read = self._read_temporary if self._cleanup else _read
        return ResultTable(schema, [partial(read, part) for part in parts], self._on_spark)

    def _read_temporary(self, part: FilePath) -> Iterator[pa.RecordBatch]:
        """Read a part. A table that holds this method keeps the comparison, and so its folder, alive."""
        self._check_open()
        yield from _read(part)

    def _check_open(self) -> None:
        if self._cleanup and not self._cleanup.alive:
            raise JobError("This comparison is closed. Read its tables first, or keep them with 'out'.")


def _shared_field(left: pa.Field, right: pa.Field) -> pa.Field:
    """Choose the one column that holds a key of both sides: of their type, else canonical text, else plain text."""
    if left.equals(right, check_metadata=True):
        return left
    if pa.types.is_signed_integer(left.type) and pa.types.is_signed_integer(right.type):
        return max(left, right, key=lambda field: field.type.bit_width)
    return next(filter(holds_documents, (left, right)), pa.field(left.name, pa.string()))


def _convert_key(values: pa.Array, own: pa.Field, shared: pa.Field) -> pa.Array:
    if own.equals(shared, check_metadata=True) or shared.type != pa.string():
        return values.cast(shared.type)
    return render(values) if holds_documents(shared) else canonical.content(render(values))


def _read(part: FilePath) -> Iterator[pa.RecordBatch]:
    with _open_part(part) as file:
        yield from file.iter_batches()


@contextmanager
def _open_part(part: FilePath) -> Iterator["ParquetFile"]:
    from pyarrow.parquet import ParquetFile

    if not part.exists():
        raise JobError(f"{part} is gone, as when a later run has the same 'out'. Compare again.")
    with part.open("rb") as file:
        yield ParquetFile(file)
