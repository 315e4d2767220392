"""A `.pull` file as a native job, to run or to print."""

import os
from collections.abc import Mapping
from typing import Any

import yaml

from airflow_provider_megadiff.dil import encryption, locations, output
from airflow_provider_megadiff.dil.converters import convert, converter_names
from airflow_provider_megadiff.dil.extractor import extract
from airflow_provider_megadiff.dil.properties import Properties, Settings, about
from airflow_provider_megadiff.dil.review import refuse_retired, review
from airflow_provider_megadiff.dil.validation import refuse_activation
from airflow_provider_megadiff.dil.variables import Variables, used_in
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.ingest import IngestJob
from airflow_provider_megadiff.spec.job_files import JobFile, read_job_text

_Variables = Mapping[str, str] | None


def translate(
    file: JobFile, variables: _Variables = None, input: JobFile | None = None, out: JobFile | None = None
) -> IngestJob:
    """The job that a `.pull` file describes. `input` and `out` take the place of its locations."""
    return _translated(file, variables or {}, input, out, leave_open=False)[1]


def as_yaml(
    file: JobFile, variables: _Variables = None, input: JobFile | None = None, out: JobFile | None = None
) -> str:
    """The same job as the text of a native job file. A `{{variable}}` that has no value yet stays open."""
    settings, _ = _translated(file, variables or {}, input, out, leave_open=True)
    return yaml.dump(settings, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)


class _Dumper(yaml.SafeDumper):
    """Puts what is short on one line, and repeats a value rather than refer to it."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_data(self, data: Any) -> yaml.Node:
        node: yaml.Node = super().represent_data(data)
        if isinstance(node, yaml.CollectionNode):
            node.flow_style = len(repr(data)) < 110
        return node


def _translated(
    file: JobFile, given: Mapping[str, str], input: JobFile | None, out: JobFile | None, *, leave_open: bool
) -> tuple[Settings, IngestJob]:
    text, label = read_job_text(file), os.fspath(file)
    with about(label):
        if label.lower().endswith((".yaml", ".yml", ".json")):
            raise JobError("this is a native job already. Only a .pull file needs translating.")
        properties = Properties(text, given)
        refuse_retired(properties)
        variables = Variables(properties, given, os.path.dirname(os.path.abspath(file)))
        if input is None:
            refuse_activation(properties)
            source = variables.located(locations.input_path(properties))
        else:
            source = variables.located(os.fspath(input), os.getcwd())
        if out is None:
            target = variables.located(locations.output_path(properties))
        else:
            target = variables.located(os.fspath(out), os.getcwd())
        settings = _settings(properties, variables, source, target)
        if units := _units(variables, settings, overridden=input is not None):
            settings = {"units": units} | settings
        settings = variables.filled(settings, leave_open=leave_open)
        job = IngestJob.parse(settings)
        review(properties, label)
    return settings, job


def _settings(properties: Properties, variables: Variables, source: str, target: str) -> Settings:
    locations.refuse_preprocessors(properties)
    converters = converter_names(properties)
    format_ = locations.input_format(properties, variables.filled(source, leave_open=True), converters)
    flow = extract(properties, format_, source, converters)
    verified = encryption.verify(flow)
    for name in converters:
        convert(properties, flow, name, variables)
    encryption.encrypt(properties, flow, variables, verified=verified)
    output.tag(properties, flow)
    sink = output.sink(properties, flow, target, lumos="LumosAttributesConverter" in converters)
    settings = {"source": flow.source, "steps": flow.steps, "sink": sink}
    if flow.tolerated:
        flow.steps.append({"type": "validate", "max_rejected_rows": flow.tolerated})
        settings["quarantine"] = {"type": "jsonl", "path": f"{target.rstrip('/')}_rejected"}
    return settings


def _units(variables: Variables, settings: Settings, *, overridden: bool) -> dict[str, list[str]]:
    """A unit that chose what to fetch must not make the job read another input once for each of its values."""
    units = {}
    for name, values in variables.units.items():
        if name in used_in([settings["sink"], [step for step in settings["steps"] if step["type"] != "derive"]]):
            raise JobError(
                f"only the input and derived fields can vary by unit. Pick one, as in --var {name}={values[0]}."
            )
        if not overridden or len(values) == 1 or name in used_in(settings["source"]):
            units[name] = values
        elif name in used_in(settings["steps"]):
            raise JobError(
                f"ms.watermark: the input would be read once for each {name}. Put {{{{{name}}}}} in its path, or say "
                f"which one it holds, as in --var {name}={values[0]}."
            )
    return units
