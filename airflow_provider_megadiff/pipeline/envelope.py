"""The envelope: the document around a JSON source's rows, in which steps can look up a path that the row lacks."""

from collections.abc import Iterable

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.pipeline.base import Move
from airflow_provider_megadiff.pipeline.channels import ENVELOPE, envelope_column, is_metadata_column
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.step import Step
from airflow_provider_megadiff.values.fields import has_wildcard
from airflow_provider_megadiff.values.paths import parse_path


def envelope_columns(source: Source, steps: Iterable[Step]) -> dict[str, str]:
    """Return the envelope paths that the steps may need, by the name of the metadata column for each."""
    if source.envelope_fields is None:
        return {}
    return {envelope_column(text): text for step in steps for text in step.envelope_paths() if _is_single_path(text)}


def add_envelope(source: Source, steps: Iterable[Step]) -> Source:
    """Make a source also read the envelope values that the steps may need."""
    columns = envelope_columns(source, steps)
    return source.with_settings(envelope={**(source.envelope_fields or {}), **columns}) if columns else source


def envelope_moves(source: Source) -> tuple[Move, ...]:
    """Link each column that the source copies from its envelope to the path by which a step can read that value."""
    return tuple(
        Move((source.rename.get(name, name),), (ENVELOPE, *parse_path(path)))
        for name, path in (source.envelope_fields or {}).items()
        if not is_metadata_column(name)
    )


def _is_single_path(text: str) -> bool:
    try:
        return not has_wildcard(parse_path(text))
    except JobError:
        return False
