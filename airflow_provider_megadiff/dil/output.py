"""Translate the primary key, the delta and the sink of a job."""

import json

from airflow_provider_megadiff.dil.avro import build_avro_schema
from airflow_provider_megadiff.dil.flow import Flow
from airflow_provider_megadiff.dil.properties import Properties, Settings
from airflow_provider_megadiff.errors import JobError, suggest

_MARKS = {"SNAPSHOT_APPEND": ["primary_key", "delta"], "APPEND_ONLY": ["delta"], "SNAPSHOT_ONLY": []}


def add_tag_step(properties: Properties, flow: Flow) -> None:
    """Add a `tag` step if the job names a primary key or a delta."""
    tags = {
        "primary_key": properties.names("extract.primary.key.fields"),
        "delta": properties.names("extract.delta.fields"),
    }
    if any(tags.values()):
        flow.steps.append({"type": "tag", "allow_nulls": True} | {role: paths for role, paths in tags.items() if paths})


def build_sink(properties: Properties, flow: Flow, path: str, *, lumos: bool) -> Settings:
    """Build the settings of the sink. `lumos` adds the attributes that LumosAttributesConverter writes."""
    if flow.format != "avro":
        return {"type": "jsonl", "path": path}
    name, namespace = properties.text("extract.table.name", "record"), properties.text("extract.namespace")
    schema = build_avro_schema(name, namespace, flow.columns if flow.typing and flow.described else ())
    if not flow.typing:  # Avro input keeps the types of its files
        del schema["source.type"]
    marks: list[str] = []
    if lumos:
        table_type = properties.text("extract.table.type", "SNAPSHOT_APPEND").upper()
        if table_type not in _MARKS:
            raise JobError(f"extract.table.type: unknown type {table_type!r}. {suggest(table_type, _MARKS)}")
        is_full = properties.flag("extract.is.full") or table_type == "SNAPSHOT_ONLY"
        schema["attributes_json"] = json.dumps({"isFull": is_full, "table_type": table_type})
        marks = _MARKS[table_type]
    return {"type": "avro", "path": path, "marks": marks, "avro_schema": schema}
