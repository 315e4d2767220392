"""The types of source and sink that a job can name.

A registration maps a `type` to its spec class, written as "module:Class". The built-in ones are listed here, and other
packages list theirs in the entry-point groups `megadiff.sources` and `megadiff.sinks`. A class is imported only when
it is needed, so this module imports no store, and sources and steps can hold each other.
"""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeVar, cast

from pydantic import BeforeValidator, Field, TypeAdapter

from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.spec.base import Spec
from airflow_provider_megadiff.spec.json_text import parse_json
from airflow_provider_megadiff.spec.store import StoreSpec

if TYPE_CHECKING:
    from airflow_provider_megadiff.spec.sinks import Sink
    from airflow_provider_megadiff.spec.source import Source

_log = logging.getLogger(__name__)

S = TypeVar("S", bound=StoreSpec)

_SPEC = __package__
_BUILT_IN_SOURCES = {
    "json": f"{_SPEC}.files:JsonSource",
    "csv": f"{_SPEC}.files:CsvSource",
    "text": f"{_SPEC}.files:TextSource",
    "parquet": f"{_SPEC}.files:ParquetSource",
    "avro": f"{_SPEC}.files:AvroSource",
    "excel": f"{_SPEC}.excel:ExcelSource",
    "dataset": f"{_SPEC}.files:DatasetSource",
    "file": f"{_SPEC}.files:InferredSource",
    "dynamodb": f"{_SPEC}.databases:DynamoDBSource",
    "dynamodb_export": f"{_SPEC}.databases:DynamoDBExportSource",
    "sql": f"{_SPEC}.databases:SqlSource",
    "postgres": f"{_SPEC}.databases:PostgresSource",
    "jdbc": f"{_SPEC}.databases:JdbcSource",
    "delta": f"{_SPEC}.lakes:DeltaSource",
    "iceberg": f"{_SPEC}.lakes:IcebergSource",
    "delta_table": f"{_SPEC}.lakes:DeltaTableSource",
    "iceberg_table": f"{_SPEC}.lakes:IcebergTableSource",
    "arrow_dataset": f"{_SPEC}.objects:ArrowDatasetSource",
    "polars_lazy_frame": f"{_SPEC}.objects:LazyFrameSource",
    "duckdb_relation": f"{_SPEC}.objects:DuckDBRelationSource",  # before "arrow", since it exports Arrow too
    "spark_sql": f"{_SPEC}.spark:SparkSqlSource",
    "spark_frame": f"{_SPEC}.spark:SparkFrameSource",  # before "arrow", since a DataFrame may export Arrow too
    "arrow": f"{_SPEC}.objects:ArrowSource",
}
_BUILT_IN_SINKS = {
    "avro": f"{_SPEC}.sinks:AvroSink",
    "parquet": f"{_SPEC}.sinks:ParquetSink",
    "jsonl": f"{_SPEC}.sinks:JsonlSink",
    "postgres": f"{_SPEC}.sinks:PostgresSink",
    "dynamodb": f"{_SPEC}.table_sinks:DynamoDBSink",
    "delta": f"{_SPEC}.table_sinks:DeltaSink",
}


class Registry(Generic[S]):
    """The spec classes of one role, by their `type`.

    Args:
        group: The entry-point group in which other packages register theirs.
        base: The class that all must extend, as "module:Class".
        built_in: megadiff's own registrations. No package can replace one.
    """

    def __init__(self, group: str, base: str, built_in: Mapping[str, str]) -> None:
        self._group = group
        self._base = base
        self._built_in = built_in

    def including(self, name: str, target: str) -> "Registry[S]":
        """Return a registry with one more built-in type, for a setting that takes more than the others."""
        return Registry(self._group, self._base, {**self._built_in, name: target})

    @cached_property
    def _installed(self) -> dict[str, set[str]]:
        """The classes that installed packages register for each type. Jobs of built-in types need not look."""
        found: dict[str, set[str]] = {}
        for entry in entry_points(group=self._group):
            if entry.name not in self._built_in:
                found.setdefault(entry.name, set()).add(entry.value)
        return found

    @property
    def names(self) -> list[str]:
        """The registered types, starting with the built-in ones."""
        return [*self._built_in, *sorted(self._installed)]

    def find(self, name: str) -> type[S] | None:
        """Return the spec class of a type, or None if nothing registers it.

        Raises:
            JobError: A package registers the type, but its registration does not work.
        """
        if name in self._built_in:
            return self._load(name, self._built_in[name])
        if name not in self._installed:
            return None
        target, *others = sorted(self._installed[name])
        if others:
            raise JobError(f"The type {name!r} is registered twice, as {target} and as {others[0]}. Uninstall one.")
        return self._load(name, target)

    def _load(self, name: str, target: str) -> type[S]:
        subject = f"The entry point {name!r} in {self._group} names {target}"
        try:
            found = resolve_name(target)
        except Exception as error:  # importing another package may raise anything
            raise JobError(f"{subject}, which cannot be imported: {error}. Fix or uninstall its package.") from error
        base = resolve_name(self._base)
        if not (isinstance(found, type) and issubclass(found, base)):
            raise JobError(f"{subject}, which is not a subclass of {base.__name__}.")
        spec = cast(type[S], found)
        if spec.model_fields["type"].default != name:
            raise JobError(f'{subject}, which needs the field: type: Literal["{name}"] = "{name}"')
        return spec

    @cached_property
    def _usable(self) -> list[type[S]]:
        """The classes of other packages that can be loaded."""
        found = []
        for name in sorted(self._installed):
            try:
                found.append(self.find(name))
            except JobError as error:
                _log.warning("%s", error)
        return list(filter(None, found))

    def __iter__(self) -> Iterator[type[S]]:
        """Yield every spec class, the built-in ones first. Each is imported only if the caller reads that far.

        A broken registration is logged and left out, so it fails only jobs that name it.
        """
        for name, target in self._built_in.items():
            yield self._load(name, target)
        yield from self._usable

    def validate(self, settings: object) -> S:
        """Build the spec that the settings' `type` names. This is a pydantic validator."""
        if not isinstance(settings, Mapping | Spec):
            raise ValueError("this needs settings by name, with a 'type' among them.")
        named = dict(settings)
        if "type" not in named:
            raise ValueError("the setting 'type' is required.")
        name = str(named["type"])
        spec = self.find(name)
        if spec is None:
            raise ValueError(f"unknown type {name!r}. {suggest(name, self.names)}")
        return cast(S, _adapter(spec).validate_python(settings))


@cache
def _adapter(spec: type[StoreSpec]) -> TypeAdapter[Any]:
    """Validate as a union of one, so that the place of an error includes the type, as in `left.csv.path`."""
    tagged: Any = Annotated[spec, Field(discriminator="type")]
    return TypeAdapter(tagged)


SOURCES: "Registry[Source]" = Registry("megadiff.sources", f"{_SPEC}.source:Source", _BUILT_IN_SOURCES)
SINKS: "Registry[Sink]" = Registry("megadiff.sinks", f"{_SPEC}.sinks:Sink", _BUILT_IN_SINKS)


@cache
def known_extensions() -> tuple[str, ...]:
    """List the file extensions of all types of source."""
    return tuple(extension for spec in SOURCES for extension in spec.extensions)


def expand_source(source: object) -> object:
    """Turn a short form into settings with a `type`. The short forms are inline JSON, a path and a Python object."""
    if isinstance(source, str) and re.match(r"\s*\{(?!\{)", source):  # a path may start with a {{variable}}
        try:
            source = parse_json(source)
        except ValueError as error:
            raise ValueError(f'{error} An inline source reads {{"type": "csv", "path": "a.csv"}}.') from None
    if isinstance(source, str | os.PathLike):
        return {"type": "file", "path": source}
    if isinstance(source, dict) and "type" not in source and "path" in source:
        known = resolve_name(_BUILT_IN_SOURCES["file"]).model_fields
        if unknown := [name for name in source if name not in known]:
            raise ValueError(f"unknown setting {unknown[0]!r}. Fix it, or give the source a 'type', such as csv.")
        return {"type": "file", **source}
    if isinstance(source, Mapping | Spec):
        return source
    for spec in SOURCES:
        if (found := spec.from_object(source)) is not None:
            return found
    raise ValueError("a source is one path or glob, settings with a 'type', an Arrow table or a data frame.")


if TYPE_CHECKING:
    AnySource = Source
    AnySink = Sink
else:
    AnySource = Annotated[Any, BeforeValidator(SOURCES.validate), BeforeValidator(expand_source)]
    """A setting that takes a source of any registered type, or a short form of one."""
    AnySink = Annotated[Any, BeforeValidator(SINKS.validate)]
    """A setting that takes a sink of any registered type."""


class _OneSource(Spec):
    source: AnySource


def parse_source(source: object) -> "Source":
    """Build a source from a spec, a dict, inline JSON, a path or a data frame."""
    return _OneSource.parse({"source": source}).source


def literal_secrets(settings: object) -> list[str]:
    """Name the settings that hold a secret, at any depth of a spec or of plain data."""
    if isinstance(settings, list | tuple):
        return [name for member in settings for name in literal_secrets(member)]
    if not isinstance(settings, Spec | Mapping):
        return []
    named = dict(settings)
    specs = [registry.find(str(named["type"])) for registry in (SOURCES, SINKS)] if "type" in named else []
    own = [name for spec in specs if spec for name in spec.find_secrets(named)]
    return own + literal_secrets(list(named.values()))
