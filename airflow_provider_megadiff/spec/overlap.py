"""Whether a job would write where it reads."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase

from airflow_provider_megadiff.spec.base import is_url
from airflow_provider_megadiff.spec.files import EXTENSIONS, FileSource
from airflow_provider_megadiff.spec.sinks import DatasetSink
from airflow_provider_megadiff.spec.source import Source

_PART_EXTENSIONS = {".avro", ".jsonl", ".parquet"}


def reads(source: Source, file: str) -> bool:
    """Whether the source names the file or a folder above it. Either path may be a glob."""
    return isinstance(source, FileSource) and _covers(_steps(source.path), _steps(file))


def reads_sink(source: Source, sink: DatasetSink) -> bool:
    """Tell whether the source would read the sink's parts.

    A glob gives every file that it matches. A folder gives only those of the source's own formats.
    """
    part = f"{sink.path}/part-0.{sink.type}"
    if not isinstance(source, FileSource) or not reads(source, part):
        return False
    finds_datasets = not _PART_EXTENSIONS.isdisjoint(EXTENSIONS.get(source.type, _PART_EXTENSIONS))
    return finds_datasets or _covers(_steps(source.path), _steps(part), whole=True)


def lies_in_sink(source: Source, sink: DatasetSink) -> bool:
    """Tell whether the source's path is the sink's folder or inside it, so that it can reach nothing else."""
    folder = _steps(sink.path)
    return isinstance(source, FileSource) and _steps(source.path)[: len(folder)] == folder


def _steps(path: str) -> list[str]:
    path = path.removeprefix("file://").replace("s3a://", "s3://", 1)
    return (path if is_url(path) else os.path.realpath(path)).rstrip("/").split("/")


def _covers(source: Sequence[str], file: Sequence[str], *, whole: bool = False) -> bool:
    """Match step by step. Unless it must match the `whole` path, the source may end at a folder above the file."""
    if not source:
        return not (whole and file)
    if not file:
        return False
    if source[0] == "**":
        return any(_covers(source[1:], file[skipped:], whole=whole) for skipped in range(len(file) + 1))
    alike = source[0] == file[0] or fnmatchcase(file[0], source[0]) or fnmatchcase(source[0], file[0])
    return alike and _covers(source[1:], file[1:], whole=whole)
