"""Sources that are files."""

import codecs
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, NonNegativeInt, model_validator

from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.base import Location, Names, show_path
from airflow_provider_megadiff.spec.source import DecimalMark, Source
from airflow_provider_megadiff.spec.store import Capability, CatalogSpec, LineageName


def _check_encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"unknown encoding {name!r}. Use a name such as 'utf-8', 'cp1252' or 'utf-16'.") from None
    return codecs.lookup(name).name


def _check_one_character(text: object) -> object:
    text = "\t" if text == "\\t" else text  # as typed in a shell, or in YAML without double quotes
    if isinstance(text, str) and (len(text) != 1 or text in "\r\n"):
        raise ValueError("this must be one character, and no line break.")
    return text


Encoding = Annotated[str, AfterValidator(_check_encoding)]
Character = Annotated[str, BeforeValidator(_check_one_character)]


def is_excluded(name: str, exclude: Sequence[str]) -> bool:
    """Tell whether any of the globs matches the end of a path, which starts below the source's folder."""
    globs = (glob.removeprefix("./").rstrip("/") for glob in exclude)
    return any(fnmatchcase(f"/{name}", f"*/{glob.removeprefix('**/')}") for glob in globs)


FOLDER_CATALOG = CatalogSpec("airflow_provider_megadiff.stores.files.catalog:list_tables", ("path",))
"""For a source with a `path` and a `conn_id`: each entry of the folder is a table."""


class FileSource(Source):
    """A file, folder or glob, on this machine or at any fsspec URL."""

    path: Location
    conn_id: str | None = None
    exclude: Names = ()
    """Globs for the files and folders to leave out. Each is matched against the end of a path."""
    hive_partitioning: bool = True
    """Whether folders such as `day=2024-05-01/` give columns."""

    catalog = FOLDER_CATALOG

    @property
    def label(self) -> str:
        return show_path(self.path)

    @property
    def location(self) -> str:
        return self.path

    def excludes(self, name: str) -> bool:
        return is_excluded(name, self.exclude)

    def lineage_name(self, resolve: Resolver) -> LineageName:
        return LineageName.of_path(self.path)


class EncodedSource(FileSource):
    """Files of text."""

    encoding: Encoding = "utf-8"
    compression: Literal["gzip", "bz2", "zstd"] | None = None
    """For files whose names do not end in `.gz`, `.bz2` or `.zst`."""


class JsonSource(EncodedSource):
    """A JSON array, one object, or JSON Lines. Without `fields`, every first-level field in the data is read."""

    type: Literal["json"] = "json"
    fields: Names | None = None
    data_field: str | None = None
    """The path to the rows inside each document."""
    envelope: dict[str, str] = {}  # noqa: RUF012 - pydantic copies defaults
    """Columns to add to each row, each with a path into the document around `data_field`."""

    opener = "airflow_provider_megadiff.stores.files.json:open_source"
    extensions = (".json", ".jsonl", ".ndjson")

    @model_validator(mode="after")
    def _check_envelope(self) -> Self:
        if self.envelope and self.data_field is None:
            raise ValueError("'envelope' copies values from around the rows. Say where the rows are in 'data_field'.")
        return self

    @property
    def envelope_fields(self) -> dict[str, str] | None:
        return self.envelope if self.data_field else None


class CsvSource(EncodedSource):
    """Delimited text. Its cells are untyped. An unquoted empty cell is null."""

    type: Literal["csv"] = "csv"
    header: bool = True
    separator: Character | None = None
    """The default is the comma, semicolon, tab or bar that the header holds."""
    columns: Names | None = None
    """The columns to read from the header. With no header, or with `positions`, the names to give."""
    positions: tuple[NonNegativeInt | None, ...] | None = None
    """For each of `columns`, its cell's position from 0, or null for a column of nulls."""
    quote: Character | None = '"'
    escape: Character | None = None
    """Makes a following quote, or itself, literal."""
    skip_spaces: bool | None = None
    """Drop all spaces before each cell, or keep even those around names. Unset, `a, b` has the separator ", "."""
    skip_rows: NonNegativeInt | None = None
    """Rows to drop from the top of each file, before any header. Unset, a detected title is dropped."""
    skip_after_header: NonNegativeInt = 0
    empty_rows: Literal["skip", "keep"] | None = None
    """What to do with a row whose cells are all empty. Unset, it is skipped if the other rows have an identifier."""
    pad_short_rows: bool = False
    drop_extra_cells: bool = False
    keep_empty: bool = False
    """An unquoted empty cell is the empty string, and not null."""
    null_values: Names = ()
    """Further cells that are null, in any letter case, quoted or not."""
    decimal_mark: DecimalMark | None = None
    """For every cell that is read as a number. By default, an ambiguous one, such as 1,234, stays unread."""

    opener = "airflow_provider_megadiff.stores.files.csv:open_source"
    capabilities = frozenset({Capability.NARROW_COLUMNS})
    extensions = (".csv", ".tsv", ".tab", ".psv")

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        marks = [mark for mark in (self.separator, self.quote, self.escape) if mark]
        if self.skip_spaces and " " in marks:
            raise ValueError("'skip_spaces' cannot be set when the separator is a space.")
        if len(set(marks)) < len(marks):
            raise ValueError("'separator', 'quote' and 'escape' must differ. A doubled quote needs no 'escape'.")
        if not f"{self.quote}{self.escape}".isascii():
            raise ValueError("'quote' and 'escape' must be ASCII characters.")
        if self.columns is not None and not 0 < len(set(self.columns)) == len(self.columns):
            raise ValueError("'columns' needs at least one name, and each only once.")
        if self.positions is not None and len(self.positions) != len(self.columns or ()):
            raise ValueError("'positions' needs 'columns', with one name for each position.")
        return self


class TextSource(EncodedSource):
    """Lines of text. `delimiter` and `null_text` say how the other side of a comparison is flattened."""

    type: Literal["text"] = "text"
    delimiter: str = ","
    null_text: str = "null"

    opener = "airflow_provider_megadiff.stores.files.text:open_source"
    extensions = (".txt",)


class ParquetSource(FileSource):
    """Parquet files."""

    type: Literal["parquet"] = "parquet"
    int96_unit: Literal["us", "ns"] = "us"
    """The unit for the INT96 times that Spark and Hive write. A field that does not fit it gets the other."""

    opener = "airflow_provider_megadiff.stores.files.parquet:open_source"
    capabilities = frozenset({Capability.NARROW_COLUMNS, Capability.COUNT})
    extensions = (".parquet", ".parq", ".pq")


class AvroSource(FileSource):
    """Avro container files."""

    type: Literal["avro"] = "avro"

    opener = "airflow_provider_megadiff.stores.files.avro:open_source"
    extensions = (".avro",)


class DatasetSource(FileSource):
    """A folder that megadiff wrote, read through its manifest."""

    type: Literal["dataset"] = "dataset"

    opener = "airflow_provider_megadiff.stores.dataset.source:open_source"
    capabilities = frozenset({Capability.NARROW_COLUMNS})  # not COUNT: only reading its parts shows that they are whole
    keeps_tags = True
    keeps_window = True


class InferredSource(FileSource):
    """A bare path: a folder with a manifest is a dataset, and otherwise the extension gives the format."""

    type: Literal["file"] = "file"

    opener = "airflow_provider_megadiff.stores.files.detect:open_source"
    capabilities = frozenset({Capability.NARROW_COLUMNS, Capability.COUNT})  # if the detected type has them


EXTENSIONS = {
    spec.model_fields["type"].default: spec.extensions
    for spec in (AvroSource, CsvSource, JsonSource, ParquetSource, TextSource)
}
