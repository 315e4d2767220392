"""The step `cast`: give columns their types."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.pipeline.base import Context, Move, PlannedStep, StepCounts
from airflow_provider_megadiff.pipeline.casting.inference import infer_types
from airflow_provider_megadiff.pipeline.casting.nested import Caster, cast_column, leaves
from airflow_provider_megadiff.pipeline.lineage import rearrange_schema
from airflow_provider_megadiff.spec.steps import CastStep
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.bad_rows import BadRows
from airflow_provider_megadiff.values.parse.decimal_marks import check_marks
from airflow_provider_megadiff.values.parse.reader import Format, TextReader, check_format, is_time, takes_format
from airflow_provider_megadiff.values.paths import Path, format_path
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema, find_name, path_among
from airflow_provider_megadiff.values.tables import batch_of
from airflow_provider_megadiff.values.type_names import NamedType, parse_type

_ANY = parse_type("any")
_UNLISTED = "the cast does not list this column. Add it to 'columns', or set 'others' to keep or drop."


@dataclass(frozen=True)
class _Target:
    name: str
    """As the job writes it, which may differ from the input in letter case."""
    origin: Column | None
    to: NamedType


def plan(step: CastStep, schema: Schema, context: Context) -> Iterator[PlannedStep]:
    """Plan the casts of the listed columns, and what becomes of the others."""
    listed = [_Target(name, _find_origin(name, step, schema), parse_type(text)) for name, text in step.columns.items()]
    formats = _plan_formats(step, listed)
    by_origin = {target.origin.name: target for target in listed if target.origin}
    if len(by_origin) < sum(target.origin is not None for target in listed):
        raise JobError("'columns' lists one column twice, in another letter case. Remove one of the two.")
    others = [column for column in schema.columns if column.name not in by_origin]
    if step.others == "refuse" and others and not schema.discovered:
        raise JobError(f"The input has the column {others[0].name!r}, but {_UNLISTED}")
    targets = listed
    if step.others in ("keep", "infer"):
        cells = [column.name for column in others if column.kind is ColumnKind.UNTYPED and step.others == "infer"]
        inferred = infer_types(cells, step.infer_types, step.timezone, context) if cells else {}
        targets = [by_origin.get(c.name) or _Target(c.name, c, inferred.get(c.name, _ANY)) for c in schema.columns]
        targets += [target for target in listed if target.origin is None]
    columns = [replace(cast_column(t.origin or Column.document(t.name), t.to), name=t.name) for t in targets]
    moves = tuple(Move((target.origin.name,), (target.name,)) for target in targets if target.origin)
    after = replace(rearrange_schema(schema, columns, moves), discovered=schema.discovered and targets is not listed)
    reader = TextReader(
        step.timezone,
        this_year=context.now.year,
        decimal_mark=step.decimal_mark,
        truncate_times=step.truncate_times,
        nearest_float=step.nearest_float,
        leading_zeros=step.leading_zeros,
    )
    refused = tuple(column.name for column in others if step.others == "refuse")
    yield _Cast(after, tuple(targets), Caster(reader, formats, step.others == "drop"), refused, moves=moves)


def _find_origin(name: str, step: CastStep, schema: Schema) -> Column | None:
    found = find_name(name, schema.names)
    if found == name or (found and found not in step.columns):  # a column that is listed itself is not its twin
        return schema[found]
    if step.add_missing:
        return None
    parent = name.replace("[", ".").partition(".")[0]
    if parent != name and parent in schema.names:
        raise JobError(f"{name!r} is not a column. For values inside {parent!r}, give it a type such as record<...>.")
    raise JobError(
        f"There is no column {name!r}. {suggest(name, schema.names)} If it may be absent, set 'add_missing: true'."
    )


def _plan_formats(step: CastStep, targets: list[_Target]) -> Mapping[Path, Format]:
    formatted = [(path, to) for target in targets for path, to in leaves(target.to, (target.name,)) if takes_format(to)]
    defaults = {"date": step.date_format, "time": step.time_format}
    formats = {path: defaults.get(to.name, step.timestamp_format) for path, to in formatted if is_time(to)}
    known = dict(formatted)
    for text, given in step.formats.items():
        first, *inner = path_among(text, list(step.columns))
        if (path := (find_name(str(first), step.columns) or first, *inner)) not in known:
            cure = suggest(text, map(format_path, known))
            raise JobError(f"'formats' names {text!r}, which the step casts to no time, boolean or bytes. {cure}")
        formats[path] = given
    for path, to in formatted:
        if formats.get(path):
            check_format(to, formats[path])
    return formats


@dataclass(frozen=True)
class _Cast(PlannedStep):
    targets: tuple[_Target, ...]
    caster: Caster
    refused: tuple[str, ...]

    def convert(self, batch: pa.RecordBatch, counts: StepCounts) -> pa.RecordBatch:
        given = dict(zip(batch.schema.names, batch.columns, strict=True))
        for name in self.refused:
            if given[name].null_count < len(batch):
                raise BadRows(arrays.present(given[name]), name, _UNLISTED)
        caster, columns = replace(self.caster, counts=counts), {}
        for target in self.targets:
            origin = target.origin or Column.document(target.name)
            values = given[origin.name] if target.origin else pa.nulls(len(batch), pa.string())
            columns[target.name] = caster.cast(origin, values, target.to, target.name)
        return batch_of(columns, len(batch))

    def check(self, counts: StepCounts) -> None:
        check_marks(counts)
