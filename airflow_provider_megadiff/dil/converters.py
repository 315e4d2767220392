"""Translate each class in `converter.classes` to the steps that it adds to the job."""

from dataclasses import replace

from airflow_provider_megadiff.dil import casts
from airflow_provider_megadiff.dil.flow import Flow
from airflow_provider_megadiff.dil.locations import Format
from airflow_provider_megadiff.dil.normalizer import normalize
from airflow_provider_megadiff.dil.properties import Properties, simple_name
from airflow_provider_megadiff.dil.schema import Field, Fields, parse_scalar
from airflow_provider_megadiff.dil.validation import build_validate_step
from airflow_provider_megadiff.dil.variables import Variables
from airflow_provider_megadiff.errors import JobError, suggest

_INPUT_FORMATS: dict[str, Format | None] = {
    "CsvToJsonConverterV2": "csv",
    "JsonNormalizerConverter": "json",
    "JsonIntermediateToAvroConverter": "json",
    "AvroNormalizerConverter": "avro",
    "InFlowValidationConverter": "avro",
    "LumosAttributesConverter": "avro",
    "IdentityConverter": None,
}


def read_converters(properties: Properties) -> list[str]:
    """List the job's converters by their simple names. Raise `JobError` if one is not supported."""
    names = list(map(simple_name, properties.names("converter.classes")))
    for name in names:
        if name not in _INPUT_FORMATS:
            raise JobError(f"converter.classes: {name} is not supported. {suggest(name, _INPUT_FORMATS)}")
    return names


def apply_converter(properties: Properties, flow: Flow, name: str, variables: Variables) -> None:
    """Add the steps of one converter to the flow."""
    if _INPUT_FORMATS[name] not in (None, flow.format):
        raise JobError(
            f"converter.classes: {name} takes {_INPUT_FORMATS[name]} rows, but would get {flow.format} rows. "
            "CsvToJsonConverterV2 converts CSV to JSON, and JsonIntermediateToAvroConverter converts JSON to Avro."
        )
    match name:
        case "CsvToJsonConverterV2":
            _csv_to_json(properties, flow)
        case "JsonIntermediateToAvroConverter":
            _json_to_avro(properties, flow)
        case "JsonNormalizerConverter" | "AvroNormalizerConverter":
            normalize(properties, flow)
        case "InFlowValidationConverter":
            flow.steps.append(build_validate_step(properties, variables))


def _csv_to_json(properties: Properties, flow: Flow) -> None:
    flow.format = "json"
    if flow.columns:
        flow.apply_columns(casts.parse_cells)
        return
    if overrides := _read_type_overrides(properties):
        cast = casts.parse_cells(overrides, "keep")
        cast["columns"] = {name: "string" if kind == "any" else kind for name, kind in cast["columns"].items()}
        flow.add_cast(cast)
    if flow.infers_cells:
        flow.steps.append({"type": "cast", "others": "infer", "infer_types": ["int", "long", "double", "boolean"]})


def _json_to_avro(properties: Properties, flow: Flow) -> None:
    flow.format, flow.typing = "avro", casts.AvroTyping.of(properties)
    # Gobblin fails on reaching this count, so it tolerates one fewer.
    flow.max_rejected_rows += max(properties.number("converter.avro.max.conversion.failures", 0) - 1, 0)
    if flow.columns:
        flow.others = "drop" if flow.others == "drop" else "refuse"
        flow.apply_columns(flow.typing.cast)
    elif overrides := _read_type_overrides(properties):
        flow.add_cast(flow.typing.cast(overrides, "keep"))


def _read_type_overrides(properties: Properties) -> Fields:
    """Read the column types that replace inference."""
    return properties.object(
        "ms.data.default.type",
        lambda types: tuple(
            Field(name, replace(parse_scalar(str(kind)), nullable=True)) for name, kind in types.items()
        ),
    )
