"""Detect a job that would write where it reads."""

import glob
import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import takewhile

from airflow_provider_megadiff.spec.base import is_url
from airflow_provider_megadiff.spec.sinks import DatasetSink
from airflow_provider_megadiff.spec.source import Source

_PART_EXTENSIONS = {".avro", ".jsonl", ".parquet"}


def reads(source: Source, file: str) -> bool:
    """Tell whether the source names the file or a folder above it, and does not exclude it. Either may be a glob."""
    if source.location is None:
        return False
    own, target = _split_path(source.location), _split_path(file)
    return _covers(own, target) and not _is_excluded(source, own, target)


def reads_sink(source: Source, sink: DatasetSink) -> bool:
    """Tell whether the source would read the sink's parts.

    A glob gives every file that it matches. A folder gives only those of the source's own formats.
    """
    if source.location is None:
        return False
    own, folder = _split_path(source.location), _split_path(sink.path)
    part = [*folder, f"part-0.{sink.type}"]
    if not _covers(own, part) or _is_excluded(source, own, folder):
        return False
    finds_datasets = not _PART_EXTENSIONS.isdisjoint(source.extensions or _PART_EXTENSIONS)
    return finds_datasets or _covers(own, part, whole=True)


def lies_in_sink(source: Source, sink: DatasetSink) -> bool:
    """Tell whether the source's path is the sink's folder or inside it, so that it can reach nothing else."""
    folder = _split_path(sink.path)
    return source.location is not None and _split_path(source.location)[: len(folder)] == folder


def _is_excluded(source: Source, own: Sequence[str], target: Sequence[str]) -> bool:
    """Tell whether the source excludes the target or a folder above it. Only names without wildcards can show that."""
    root = list(takewhile(_is_literal, own))
    below = list(takewhile(_is_literal, target[len(root) :]))
    return any(source.excludes("/".join(below[:depth])) for depth in range(1, len(below) + 1))


def _is_literal(step: str) -> bool:
    return not glob.has_magic(step)


def _split_path(path: str) -> list[str]:
    path = path.removeprefix("file://").replace("s3a://", "s3://", 1)
    return (path if is_url(path) else os.path.realpath(path)).rstrip("/").split("/")


def _covers(source: Sequence[str], file: Sequence[str], *, whole: bool = False) -> bool:
    """Match by segment. Unless it must match the `whole` path, the source may end at a folder above the file."""
    if not source:
        return not (whole and file)
    if not file:
        return False
    if source[0] == "**":
        return any(_covers(source[1:], file[skipped:], whole=whole) for skipped in range(len(file) + 1))
    alike = source[0] == file[0] or fnmatchcase(file[0], source[0]) or fnmatchcase(source[0], file[0])
    return alike and _covers(source[1:], file[1:], whole=whole)
