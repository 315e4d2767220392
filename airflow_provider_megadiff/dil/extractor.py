"""What DIL's extractors do before any converter: select, cleanse, derive and filter."""

from airflow_provider_megadiff.dil import casts
from airflow_provider_megadiff.dil.csv import Csv, csv_source
from airflow_provider_megadiff.dil.derived import Derived, derived_fields
from airflow_provider_megadiff.dil.encryption import listed_secrets
from airflow_provider_megadiff.dil.flow import Flow
from airflow_provider_megadiff.dil.locations import Format
from airflow_provider_megadiff.dil.properties import Attributes, Properties, about
from airflow_provider_megadiff.dil.schema import declared, field_named, names_of, steps_of
from airflow_provider_megadiff.pipeline.java_regex import python_pattern
from airflow_provider_megadiff.spec.steps import CleanseStep
from airflow_provider_megadiff.values.paths import format_path

_HEADER_RULE = CleanseStep(pattern=r"[\s$]")


class _Cleansing(Attributes):
    enabled: bool | None = None
    pattern: str = r"[\s$@]"
    replacement: str = "_"
    nullable: bool = False


def extract(properties: Properties, format_: Format, path: str, converters: list[str]) -> Flow:
    columns, derived = declared(properties, "ms.output.schema"), derived_fields(properties)
    filtering = bool(columns) and (
        properties.flag("ms.enable.schema.based.filtering", default=True) or format_ == "csv"
    )
    flow = Flow(format_, {"type": format_, "path": path}, columns, others="drop" if filtering else "keep")
    rules = [] if format_ == "avro" else _cleansing(properties)
    if format_ != "avro" and (encoding := properties.text("ms.source.data.character.set")):
        flow.source["encoding"] = encoding
    if format_ == "csv":
        rules = _read_cells(properties, flow, derived, rules, converters)
    elif data_field := properties.text("ms.data.field"):
        _select(flow, data_field)
    flow.steps += [rule.settings() | ({"nested": True} if format_ == "json" else {}) for rule in rules]
    if derived:
        flow.steps.append({"type": "derive", "fields": [one.native(nested=format_ != "csv") for one in derived]})
    for one in derived if columns else ():
        if not field_named(one.name, flow.columns):
            flow.columns += (one.field(flow.columns),)
    flow.secrets = listed_secrets(properties, rules, derived, columns_are_flat=format_ == "csv")
    if columns:
        flow.shape(casts.filtered if filtering and format_ == "json" else casts.untouched)
    return flow


def _cleansing(properties: Properties) -> list[CleanseStep]:
    rule = properties.object("ms.schema.cleansing", _Cleansing.parse)
    enabled = properties.flag("ms.enable.cleansing", default=True)
    if rule.enabled is None:
        rule = _Cleansing(enabled=enabled)
    with about("ms.schema.cleansing"):
        python_pattern(rule.pattern)
        return [CleanseStep(pattern=rule.pattern, replacement=rule.replacement)] if rule.enabled else []


def _read_cells(
    properties: Properties, flow: Flow, derived: list[Derived], rules: list[CleanseStep], converters: list[str]
) -> list[CleanseStep]:
    """Gives the rules that turn header cells into the names of columns."""
    csv = properties.object("ms.csv", Csv.parse)
    added = {one.name.casefold() for one in derived if one.formula.source != one.name}
    cells = [column for column in flow.columns if column.name.casefold() not in added]
    names = names_of(cells)
    flow.source |= csv_source(properties, csv, names, converted="CsvToJsonConverterV2" in converters)
    if "JsonIntermediateToAvroConverter" in converters and not all(column.type.nullable for column in cells):
        flow.source["empty_rows"] = "skip"  # such a row holds nothing, and could only fail the job
    flow.tolerated += csv.max_failures
    flow.infers_cells = csv.default_field_type != "string"
    if not flow.source["header"]:
        return []
    # A declared name that a rule would change is meant to match the header as it is.
    return [rule for rule in (_HEADER_RULE, *rules) if not any(map(python_pattern(rule.pattern).search, names))]


def _select(flow: Flow, data_field: str) -> None:
    path = steps_of(data_field)
    if flow.format == "json":
        flow.source["data_field"] = format_path(path)
        return
    name = data_field.rpartition(".")[2]
    flow.steps.append({"type": "derive", "fields": [{"name": name, "source": format_path(path)}]})
    flow.steps.append({"type": "cast", "columns": {name: "any not null"}, "others": "drop"})
