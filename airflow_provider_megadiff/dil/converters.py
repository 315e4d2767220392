"""The classes in `converter.classes`, each as what it adds to the job."""

from dataclasses import replace

from airflow_provider_megadiff.dil import casts
from airflow_provider_megadiff.dil.flow import Flow
from airflow_provider_megadiff.dil.locations import Format
from airflow_provider_megadiff.dil.normalizer import normalize
from airflow_provider_megadiff.dil.properties import Properties, simple_name
from airflow_provider_megadiff.dil.schema import Field, Fields, scalar
from airflow_provider_megadiff.dil.validation import validation
from airflow_provider_megadiff.dil.variables import Variables
from airflow_provider_megadiff.errors import JobError, suggest

_TAKES: dict[str, Format | None] = {
    "CsvToJsonConverterV2": "csv",
    "JsonNormalizerConverter": "json",
    "JsonIntermediateToAvroConverter": "json",
    "AvroNormalizerConverter": "avro",
    "InFlowValidationConverter": "avro",
    "LumosAttributesConverter": "avro",
    "IdentityConverter": None,
}


def converter_names(properties: Properties) -> list[str]:
    names = list(map(simple_name, properties.names("converter.classes")))
    for name in names:
        if name not in _TAKES:
            raise JobError(f"converter.classes: {name} is not supported. {suggest(name, _TAKES)}")
    return names


def convert(properties: Properties, flow: Flow, name: str, variables: Variables) -> None:
    if _TAKES[name] not in (None, flow.format):
        raise JobError(
            f"converter.classes: {name} takes {_TAKES[name]} rows, but would get {flow.format} rows. "
            "CsvToJsonConverterV2 makes JSON of CSV, and JsonIntermediateToAvroConverter makes Avro of JSON."
        )
    match name:
        case "CsvToJsonConverterV2":
            _csv_to_json(properties, flow)
        case "JsonIntermediateToAvroConverter":
            _json_to_avro(properties, flow)
        case "JsonNormalizerConverter" | "AvroNormalizerConverter":
            normalize(properties, flow)
        case "InFlowValidationConverter":
            flow.steps.append(validation(properties, variables))


def _csv_to_json(properties: Properties, flow: Flow) -> None:
    flow.format = "json"
    if flow.columns:
        flow.shape(casts.parsed_cells)
        return
    if overrides := _overrides(properties):
        cast = casts.parsed_cells(overrides, "keep")
        cast["columns"] = {name: "string" if kind == "any" else kind for name, kind in cast["columns"].items()}
        flow.add_cast(cast)
    if flow.infers_cells:
        flow.steps.append({"type": "cast", "others": "infer", "infer_types": ["int", "long", "double", "boolean"]})


def _json_to_avro(properties: Properties, flow: Flow) -> None:
    flow.format, flow.typing = "avro", casts.AvroTyping.of(properties)
    # Gobblin fails on reaching this count, so it tolerates one fewer.
    flow.tolerated += max(properties.number("converter.avro.max.conversion.failures", 0) - 1, 0)
    if flow.columns:
        flow.others = "drop" if flow.others == "drop" else "refuse"
        flow.shape(flow.typing.cast)
    elif overrides := _overrides(properties):
        flow.add_cast(flow.typing.cast(overrides, "keep"))


def _overrides(properties: Properties) -> Fields:
    """Types that take the place of inference."""
    return properties.object(
        "ms.data.default.type",
        lambda types: tuple(Field(name, replace(scalar(str(kind)), nullable=True)) for name, kind in types.items()),
    )
