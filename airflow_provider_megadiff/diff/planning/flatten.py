"""Turn rows into lines, for a comparison with a text file."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.diff.planning.align import ColumnPairs
from airflow_provider_megadiff.diff.planning.side import AMBIGUOUS_ROWS, Contents, refuse_ciphertext
from airflow_provider_megadiff.diff.rules.clauses import Rules
from airflow_provider_megadiff.diff.rules.scope import Clause, Scope
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.pipeline.base import PlannedStep, StepCounts
from airflow_provider_megadiff.spec.compare import CompareJob
from airflow_provider_megadiff.spec.files import TextSource
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json import canonical
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.parse.time_formats import wall_clock
from airflow_provider_megadiff.values.paths import Wildcard
from airflow_provider_megadiff.values.schema import Column, Schema, find_name


@dataclass(frozen=True)
class JoinCells(PlannedStep):
    """The stage that joins the cells of each row into a line. It keeps the partition columns of the text file."""

    cells: tuple[Column, ...]
    delimiter: str
    null_text: str
    zone: str

    @property
    def input_names(self) -> list[str]:
        return [column.name for column in (*self.cells, *self.schema.columns[1:])]

    def convert(self, batch: pa.RecordBatch, counts: StepCounts) -> pa.RecordBatch:
        line, *kept = self.schema.names
        cells = [_format_cells(batch[column.name], self.zone).fill_null(self.null_text) for column in self.cells]
        lines = pc.binary_join_element_wise(*cells, self.delimiter) if cells else pa.repeat("", batch.num_rows)
        if self.delimiter:
            delimiters = pc.count_substring(lines, self.delimiter)
            counts[AMBIGUOUS_ROWS] += pc.greater_equal(delimiters, max(len(cells), 1)).true_count
        return pa.record_batch({line: lines} | {name: batch[name] for name in kept})


def flatten(
    job: CompareJob, text: TextSource, lines: Contents, table: Contents
) -> tuple[CompareJob, Contents, JoinCells]:
    """Plan the stage that turns a table's rows into lines, and return the job and the table as that stage leaves them.

    `fields` and `ignore` choose the cells. If any field is masked or protected, so is the whole line, since the
    file may hold a field that the job leaves out.
    """
    line, *partition_columns = lines.schema.names
    kept = tuple(
        table.schema[name] for partition in partition_columns if (name := find_name(partition, table.schema.names))
    )
    partition_names = {*partition_columns, *(column.name for column in kept)}
    names = ColumnPairs(table, lines)
    rules = Rules.of(job, names.locate)
    cells = tuple(column for column in _choose_cells(job, table, rules) if column.name not in partition_names)
    cell_rules = {
        clause.rank
        for clause in rules.clauses
        if _is_for_cells(clause, table) and clause.path[0] not in partition_names
    }
    for clause in rules.clauses:
        if not (clause.path[0] in (names.find(line), Wildcard.KEY, *partition_names) or _only_ignores_or_masks(clause)):
            raise rules.refuse(
                clause, f"cannot apply to a text file's lines. Give it the path {line!r}, or read the file as CSV."
            )
    is_protected = any(column.protected for column in table.schema.columns) or any(
        clause.settings.get("mask") for clause in rules.clauses
    )
    line_job = job.with_settings(
        fields=None,
        rules=[rule for rank, rule in enumerate(job.rules) if rank not in cell_rules],
        ignore=[path for rank, path in enumerate(job.ignore, len(job.rules)) if rank not in cell_rules],
    )
    line_column = Column(line, pa.string(), protected=((),) if is_protected else ())
    schema = Schema((line_column, *kept), discovered=table.schema.discovered)
    made_from = f"its cells joined by {text.delimiter!r}, with {text.null_text!r} for null"
    stage = JoinCells(schema, cells, text.delimiter, text.null_text, job.timezone)
    return line_job, replace(table, schema=schema, made_from=made_from), stage


def _only_ignores_or_masks(clause: Clause) -> bool:
    """Tell whether a rule does no more than leave out or mask cells."""
    return clause.settings.keys() <= ({"ignore", "mask"} if len(clause.path) == 1 else {"mask"})


def _is_for_cells(clause: Clause, table: Contents) -> bool:
    return _only_ignores_or_masks(clause) and clause.path[0] in (*table.schema.names, Wildcard.KEY)


def _choose_cells(job: CompareJob, table: Contents, rules: Rules) -> tuple[Column, ...]:
    listed = table.schema.columns if job.fields is None or table.empty else [table.schema[name] for name in job.fields]
    cells = tuple(column for column in listed if not rules.scope(column.name).ignored)
    if not (cells or table.empty or job.allow_empty):
        raise JobError(f"{table.label} has no column left to make lines of. Check 'fields' and 'ignore'.")
    for column in cells:
        refuse_ciphertext(table.label, column, Scope())
        if not table.empty and table.lacks(column):
            raise JobError(
                f"The field {column.name!r} is listed, but no row of {table.label} has it. Check its spelling."
            )
    return cells


def _format_cells(array: pa.Array, zone: str) -> pa.Array:
    """Format values as Spark and JDBC print them. A document keeps its quotes."""
    if array.type == pa.string():
        return array
    texts = canonical.content(render(array))
    if pa.types.is_decimal(array.type) and array.type.scale > 0:
        whole, fraction = pc.extract_regex(texts, r"(?P<whole>[^.]*)\.?(?P<fraction>.*)").flatten()
        return arrays.concat(whole, ".", pc.ascii_rpad(fraction, array.type.scale, "0"))
    if pa.types.is_floating(array.type):
        sizes = np.abs(array.to_numpy(zero_copy_only=False))
        needs_exponent = np.isfinite(sizes) & (sizes != 0) & ((sizes < 1e-3) | (sizes >= 1e7))
        texts = pc.replace_substring_regex(texts, r"^-?[0-9]+$", r"\0.0")
        return arrays.put(
            texts,
            needs_exponent,
            arrays.each(array.filter(needs_exponent), partial(_format_scientific, sizes.dtype.type)),
        )
    if pa.types.is_timestamp(array.type):
        texts = pc.coalesce(wall_clock(texts, zone), texts)
        return pc.replace_substring(pc.replace_substring_regex(texts, r"T[0-9:]{8}$", r"\0.0"), "T", " ")
    return texts


def _format_scientific(width: type[np.floating], value: float) -> str:
    digits, _, exponent = np.format_float_scientific(width(value), trim="0").partition("e")
    return f"{digits}E{int(exponent)}"
