"""Translate the JSON and Avro normalizers to a `batch` step."""

from dataclasses import replace

from airflow_provider_megadiff.dil import casts
from airflow_provider_megadiff.dil.flow import Flow
from airflow_provider_megadiff.dil.properties import Properties
from airflow_provider_megadiff.dil.schema import Field, Fields, Type, find_field, names_of, read_schema
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.values.paths import Path, Wildcard

_CONTAINERS = ("array", "map", "record")


def normalize(properties: Properties, flow: Flow) -> None:
    """Add the steps that keep the target's columns, and fold all the others into its container column."""
    target = read_schema(properties, "ms.target.schema")
    container = _find_container(target, flow)
    kind = container.type.kind if container.type.kind in _CONTAINERS else "array"
    kept = tuple(field for field in target if field is not container)
    folded = tuple(field for field in flow.columns if not find_field(field.name, kept))
    if any(not find_field(field.name, flow.columns) for field in kept):
        flow.steps.append(casts.select_columns(kept, "keep"))
    flow.steps.append(
        {
            "type": "batch",
            "keep": names_of(kept),
            "into": container.name,
            "container": kind,
            "size": properties.number("ms.normalizer.batch.size", 500, least=1),
        }
    )
    inside: Path = (container.name, Wildcard.ITEM) if kind == "array" else (container.name,)
    flow.secrets = [path if find_field(str(path[0]), kept) else inside + path for path in flow.secrets]
    filled = replace(container, type=_fill_container(container.type, folded, from_avro=flow.format == "avro"))
    item = filled.type.members[0] if kind == "array" else filled.type
    flow.described &= bool(item.fields) or kind == "map"
    flow.columns, flow.others = tuple(filled if field is container else field for field in target), "refuse"
    flow.apply_columns(flow.typing.for_converted().cast if flow.typing else casts.select_columns)


def _find_container(target: Fields, flow: Flow) -> Field:
    """Find the first new column. If the input's columns are not declared, it is recognised by its type."""
    new = [f for f in target if not find_field(f.name, flow.columns) and (flow.format == "avro" or not f.type.nullable)]
    if not flow.columns:
        new = [field for field in new if field.type.kind in _CONTAINERS]
        if len(new) > 1:
            raise JobError(
                f"ms.target.schema: {new[0].name!r} and {new[1].name!r} could both be the normalizer's container. "
                "Declare the input's columns in ms.output.schema."
            )
    if not new:
        raise JobError(
            "ms.target.schema has no container for the normalizer. It needs a column that the input lacks: an array, "
            "map or record that is not nullable."
        )
    return new[0]


def _fill_container(container: Type, folded: Fields, *, from_avro: bool) -> Type:
    """Give a record the folded columns as its fields, if it lists none or the rows are Avro."""
    if container.kind == "map":
        return container
    if container.kind == "record":
        return replace(container, fields=folded) if folded and (from_avro or not container.fields) else container
    item = container.members[0] if container.kind == "array" and container.members else Type("record")
    record = item if item.kind == "record" else Type("record")
    return Type("array", container.nullable, members=(_fill_container(record, folded, from_avro=from_avro),))
