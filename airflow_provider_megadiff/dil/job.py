"""Translate a `.pull` file to a native job, to run or to print."""

import os
from collections.abc import Mapping
from typing import Any

import yaml

from airflow_provider_megadiff.dil import encryption, locations, output
from airflow_provider_megadiff.dil.converters import apply_converter, read_converters
from airflow_provider_megadiff.dil.extractor import start_flow
from airflow_provider_megadiff.dil.properties import Properties, Settings
from airflow_provider_megadiff.dil.review import refuse_retired, review_unread
from airflow_provider_megadiff.dil.validation import refuse_activation
from airflow_provider_megadiff.dil.variables import Variables, find_variables
from airflow_provider_megadiff.errors import JobError, error_context
from airflow_provider_megadiff.spec.job import IngestJob
from airflow_provider_megadiff.spec.job_files import JobFile, read_job_text

_Variables = Mapping[str, str] | None


def translate(
    file: JobFile, variables: _Variables = None, input: JobFile | None = None, out: JobFile | None = None
) -> IngestJob:
    """Translate a `.pull` file to an ingest job.

    Args:
        file: The `.pull` file.
        variables: Values for `${name}` and `{{name}}`.
        input: Replaces the location that the file reads from.
        out: Replaces the location that the file writes to.

    Raises:
        JobError: The file is invalid, or uses a feature that is not supported.
    """
    return _translate(file, variables or {}, input, out, leave_open=False)[1]


def as_yaml(
    file: JobFile, variables: _Variables = None, input: JobFile | None = None, out: JobFile | None = None
) -> str:
    """Translate like `translate`, but return the text of a job file. A `{{variable}}` without a value is kept."""
    settings, _ = _translate(file, variables or {}, input, out, leave_open=True)
    return yaml.dump(settings, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)


class _Dumper(yaml.SafeDumper):
    """Writes short collections on one line, and repeats a value in place of a YAML alias."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_data(self, data: Any) -> yaml.Node:
        node: yaml.Node = super().represent_data(data)
        if isinstance(node, yaml.CollectionNode):
            node.flow_style = len(repr(data)) < 110
        return node


def _translate(
    file: JobFile, given: Mapping[str, str], input: JobFile | None, out: JobFile | None, *, leave_open: bool
) -> tuple[Settings, IngestJob]:
    text, label = read_job_text(file), os.fspath(file)
    with error_context(label):
        if label.lower().endswith((".yaml", ".yml", ".json")):
            raise JobError("this is a native job already. Only a .pull file needs translating.")
        properties = Properties(text, given)
        refuse_retired(properties)
        variables = Variables(properties, given, os.path.dirname(os.path.abspath(file)))
        if input is None:
            refuse_activation(properties)
            source = variables.absolute_path(locations.read_input_path(properties))
        else:
            source = variables.absolute_path(os.fspath(input), os.getcwd())
        if out is None:
            target = variables.absolute_path(locations.read_output_path(properties))
        else:
            target = variables.absolute_path(os.fspath(out), os.getcwd())
        settings = _build_settings(properties, variables, source, target)
        if units := _choose_units(variables, settings, overridden=input is not None):
            settings = {"units": units} | settings
        settings = variables.fill(settings, leave_open=leave_open)
        job = IngestJob.parse(settings)
        review_unread(properties, label)
    return settings, job


def _build_settings(properties: Properties, variables: Variables, source: str, target: str) -> Settings:
    locations.refuse_preprocessors(properties)
    converters = read_converters(properties)
    format_ = locations.detect_input_format(properties, variables.fill(source, leave_open=True), converters)
    flow = start_flow(properties, format_, source, converters)
    verified = encryption.verify_paths(flow)
    for name in converters:
        apply_converter(properties, flow, name, variables)
    encryption.add_encrypt_step(properties, flow, variables, verified=verified)
    output.add_tag_step(properties, flow)
    sink = output.build_sink(properties, flow, target, lumos="LumosAttributesConverter" in converters)
    settings = {"source": flow.source, "steps": flow.steps, "sink": sink}
    if flow.max_rejected_rows:
        flow.steps.append({"type": "validate", "max_rejected_rows": flow.max_rejected_rows})
        settings["quarantine"] = {"type": "jsonl", "path": f"{target.rstrip('/')}_rejected"}
    return settings


def _choose_units(variables: Variables, settings: Settings, *, overridden: bool) -> dict[str, list[str]]:
    """Choose the units that the job keeps.

    If the input is `overridden`, a unit that only chose what to fetch must not make the job read that input repeatedly.
    """
    units = {}
    for name, values in variables.units.items():
        if name in find_variables([settings["sink"], [step for step in settings["steps"] if step["type"] != "derive"]]):
            raise JobError(
                f"only the input and derived fields can vary by unit. Pick one, as in --var {name}={values[0]}."
            )
        if not overridden or len(values) == 1 or name in find_variables(settings["source"]):
            units[name] = values
        elif name in find_variables(settings["steps"]):
            raise JobError(
                f"ms.watermark: the input would be read once for each {name}. Put {{{{{name}}}}} in its path, or say "
                f"which one it holds, as in --var {name}={values[0]}."
            )
    return units
