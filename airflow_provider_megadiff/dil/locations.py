"""Find where a job reads and writes, and the format of its input."""

import re
from typing import Literal

from airflow_provider_megadiff.dil.properties import Properties, simple_name
from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.fs.listing import find_files
from airflow_provider_megadiff.fs.paths import locate
from airflow_provider_megadiff.spec.access import no_connections
from airflow_provider_megadiff.spec.files import EXTENSIONS
from airflow_provider_megadiff.spec.job_files import VARIABLE

Format = Literal["json", "csv", "avro"]

_EXTRACTORS: dict[str, Format] = {"JsonExtractor": "json", "CsvExtractor": "csv", "AvroExtractor": "avro"}
_SERVICE = re.compile(r"(?:https?|s?ftps?|jdbc):", re.IGNORECASE)
_EVERY_FILE = ("", ".*")


def read_input_path(properties: Properties) -> str:
    """Return the path in `ms.source.uri`. Raise `JobError` if the job does not read plain files."""
    store = simple_name(properties.text("source.class", "HdfsSource"))
    path, _, pattern = properties.text("ms.source.uri").partition("?RE=") if store == "HdfsSource" else ("", "", "")
    if store != "HdfsSource" or _SERVICE.match(path):
        raise JobError(
            "source.class, ms.source.uri: this job fetches from a service, and megadiff reads files. Fetch the data "
            "first, and name it with --input."
        )
    if not path:
        raise JobError("ms.source.uri is missing. Add it, or name the input with --input.")
    if pattern not in _EVERY_FILE or properties.text("ms.source.files.pattern") not in _EVERY_FILE:
        raise JobError(
            "ms.source.uri, ms.source.files.pattern: choosing files by a regular expression is not supported. "
            "Give a glob, here or with --input."
        )
    return path


def read_output_path(properties: Properties) -> str:
    """Return the folder in `data.publisher.final.dir`."""
    path = properties.text("data.publisher.final.dir")
    if not path:
        raise JobError("data.publisher.final.dir is missing. Add it, or name the output folder with --out.")
    return path


def refuse_preprocessors(properties: Properties) -> None:
    """Refuse every preprocessor except gunzip, which the readers do by themselves."""
    for name in map(simple_name, properties.names("ms.extract.preprocessors")):
        if name != "GunzipProcessor":
            raise JobError(f"ms.extract.preprocessors: {name} is not supported. Apply it first, and remove it here.")


def detect_input_format(properties: Properties, path: str, converters: list[str]) -> Format:
    """Detect the format from the extractor, the input's extension, other properties, or else the files."""
    if extractor := simple_name(properties.text("ms.extractor.class")):
        for name, format_ in _EXTRACTORS.items():
            if extractor.endswith(name):
                return format_
        raise JobError(f"ms.extractor.class: {extractor} is not supported. {suggest(extractor, _EXTRACTORS)}")
    for found in _EXTRACTORS.values():
        if path.lower().removesuffix(".gz").endswith(EXTENSIONS[found]):
            return found
    if "ms.csv" in properties or "CsvToJsonConverterV2" in converters:
        return "csv"
    if any(name.startswith("Json") for name in converters):
        return "json"
    return _detect_from_files(path)


def _detect_from_files(path: str) -> Format:
    files = find_files(locate(VARIABLE.sub("*", path), None, no_connections), None).files
    formats = [f for f in _EXTRACTORS.values() if any(file.extension in EXTENSIONS[f] for file in files)]
    if len(formats) != 1:
        raise JobError(
            "ms.extractor.class is missing, and the input's extension does not tell its format. Name JsonExtractor, "
            "CsvExtractor or AvroExtractor."
        )
    return formats[0]
