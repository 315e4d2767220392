"""Translate what DIL's extractors do before any converter: select, cleanse, derive and filter."""

from airflow_provider_megadiff.dil import casts
from airflow_provider_megadiff.dil.csv import Csv, build_csv_source
from airflow_provider_megadiff.dil.derived import Derived, read_derived_fields
from airflow_provider_megadiff.dil.encryption import read_encrypted_paths
from airflow_provider_megadiff.dil.flow import Flow
from airflow_provider_megadiff.dil.locations import Format
from airflow_provider_megadiff.dil.properties import Attributes, Properties
from airflow_provider_megadiff.dil.schema import find_field, names_of, parse_dil_path, read_schema
from airflow_provider_megadiff.errors import error_context
from airflow_provider_megadiff.pipeline.java_regex import python_pattern
from airflow_provider_megadiff.spec.steps import CleanseStep
from airflow_provider_megadiff.values.paths import format_path

_HEADER_RULE = CleanseStep(pattern=r"[\s$]")


class _Cleansing(Attributes):
    enabled: bool | None = None
    pattern: str = r"[\s$@]"
    replacement: str = "_"
    nullable: bool = False


def start_flow(properties: Properties, format_: Format, path: str, converters: list[str]) -> Flow:
    """Start a flow with the job's source and the extractor's steps."""
    columns, derived = read_schema(properties, "ms.output.schema"), read_derived_fields(properties)
    filtering = bool(columns) and (
        properties.flag("ms.enable.schema.based.filtering", default=True) or format_ == "csv"
    )
    flow = Flow(format_, {"type": format_, "path": path}, columns, others="drop" if filtering else "keep")
    rules = [] if format_ == "avro" else _read_cleansing(properties)
    if format_ != "avro" and (encoding := properties.text("ms.source.data.character.set")):
        flow.source["encoding"] = encoding
    if format_ == "csv":
        rules = _configure_csv(properties, flow, derived, rules, converters)
    elif data_field := properties.text("ms.data.field"):
        _select_data_field(flow, data_field)
    flow.steps += [rule.settings() | ({"nested": True} if format_ == "json" else {}) for rule in rules]
    if derived:
        flow.steps.append({"type": "derive", "fields": [entry.to_native(nested=format_ != "csv") for entry in derived]})
    for entry in derived:
        if columns and not find_field(entry.name, flow.columns):
            flow.columns += (entry.to_field(flow.columns),)
    flow.secrets = read_encrypted_paths(properties, rules, derived, columns_are_flat=format_ == "csv")
    if columns:
        flow.apply_columns(casts.filter_keys if filtering and format_ == "json" else casts.select_columns)
    return flow


def _read_cleansing(properties: Properties) -> list[CleanseStep]:
    rule = properties.object("ms.schema.cleansing", _Cleansing.parse)
    enabled = properties.flag("ms.enable.cleansing", default=True)
    if rule.enabled is None:
        rule = _Cleansing(enabled=enabled)
    with error_context("ms.schema.cleansing"):
        python_pattern(rule.pattern)
        return [CleanseStep(pattern=rule.pattern, replacement=rule.replacement)] if rule.enabled else []


def _configure_csv(
    properties: Properties, flow: Flow, derived: list[Derived], rules: list[CleanseStep], converters: list[str]
) -> list[CleanseStep]:
    """Set up the CSV source, and return the rules that turn header cells into column names."""
    csv = properties.object("ms.csv", Csv.parse)
    added = {entry.name.casefold() for entry in derived if entry.formula.source != entry.name}
    cells = [column for column in flow.columns if column.name.casefold() not in added]
    names = names_of(cells)
    flow.source |= build_csv_source(properties, csv, names, converted="CsvToJsonConverterV2" in converters)
    if "JsonIntermediateToAvroConverter" in converters and not all(column.type.nullable for column in cells):
        flow.source["empty_rows"] = "skip"  # such a row holds nothing, and could only fail the job
    flow.max_rejected_rows += csv.max_failures
    flow.infers_cells = csv.default_field_type != "string"
    if not flow.source["header"]:
        return []
    # A declared name that a rule would change is meant to match the header as it is.
    return [rule for rule in (_HEADER_RULE, *rules) if not any(map(python_pattern(rule.pattern).search, names))]


def _select_data_field(flow: Flow, data_field: str) -> None:
    path = parse_dil_path(data_field)
    if flow.format == "json":
        flow.source["data_field"] = format_path(path)
        return
    name = data_field.rpartition(".")[2]
    flow.steps.append({"type": "derive", "fields": [{"name": name, "source": format_path(path)}]})
    flow.steps.append({"type": "cast", "columns": {name: "any not null"}, "others": "drop"})
