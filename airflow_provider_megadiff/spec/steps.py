"""The steps of a source or of an ingest job. They run in the order written, fused into one pass."""

import json
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    StringConstraints,
    field_serializer,
    field_validator,
    model_validator,
)

from airflow_provider_megadiff.spec.base import Location, Names, Spec, as_text
from airflow_provider_megadiff.spec.json_text import FreeForm
from airflow_provider_megadiff.spec.parameters import Parameters
from airflow_provider_megadiff.spec.registry import AnySource
from airflow_provider_megadiff.spec.source import DecimalMark, TimeZone
from airflow_provider_megadiff.spec.step import Step

CLOCK = re.compile(r"(?i:currentdate)|P(?P<days>[0-9]{1,5})D")
"""The values of a derived field's `source` that stand for the time of the run."""
_WHOLE_VARIABLE = re.compile(r"\{\{[^{}]+\}\}")

Name = Annotated[str, StringConstraints(min_length=1)]
Share = Annotated[Decimal, Field(ge=0, max_digits=60)]


def _expand_type(shape: object) -> object:
    """Let a mapping stand for a record, and a list of one type for an array."""
    if isinstance(shape, dict):
        return (
            f"record<{', '.join(f'{json.dumps(str(name))}: {_expand_type(inner)}' for name, inner in shape.items())}>"
        )
    if isinstance(shape, list) and len(shape) == 1:
        return f"array<{_expand_type(shape[0])}>"
    if not isinstance(shape, str):
        raise ValueError('this needs a type, such as long. Put one that holds a comma in quotes: "decimal(12,2)".')
    return shape


TypeName = Annotated[str, BeforeValidator(_expand_type)]


class CastStep(Step):
    """Give columns their types. A value that its type cannot hold exactly rejects the row."""

    type: Literal["cast"] = "cast"
    columns: dict[str, TypeName] = {}  # noqa: RUF012 - pydantic copies defaults
    others: Literal["keep", "drop", "refuse", "infer"] = "keep"
    """What becomes of columns that are not listed. A record's unlisted fields are refused, unless this is "drop"."""
    infer_types: Names = ("boolean", "long", "double", "date", "timestamp", "local_timestamp")
    """With "infer", an untyped column gets the first of these that holds all its values, or else "string"."""
    add_missing: bool = False
    """A listed column that the input lacks is null in every row, and no error."""
    formats: dict[str, Names] = {}  # noqa: RUF012
    """By path: time patterns to try in order, a boolean's two texts such as "Y/N", or the encoding of bytes."""
    date_format: Names = ()
    time_format: Names = ()
    timestamp_format: Names = ()
    timezone: TimeZone = "UTC"
    decimal_mark: DecimalMark | None = None
    """The default is that of the CSV source."""
    leading_zeros: bool = False
    """Read 007 as the number 7. Otherwise it is a code, which fits no number."""
    truncate_times: bool = False
    """Cut a time to what its type can hold."""
    nearest_float: bool = False
    """Round a number to the nearest float or double."""

    @model_validator(mode="after")
    def _refuse_empty(self) -> Self:
        if not self.columns and self.others != "infer":
            raise ValueError("a cast needs 'columns', such as {id: long}, or 'others: infer'.")
        return self

    def input_columns(self) -> Sequence[str]:
        return list(self.columns)


def variable_as_value(field: object) -> object:
    """Treat a `source` that is one whole `{{variable}}` as that text, and not as a path."""
    if isinstance(field, dict) and isinstance(source := field.get("source"), str) and _WHOLE_VARIABLE.fullmatch(source):
        return {name: setting for name, setting in field.items() if name != "source"} | {"value": source}
    return field


class DerivedField(Spec):
    """A column made from a path in the row or its envelope, from the clock, a constant or an expression."""

    name: Name
    type: TypeName = "any"
    """A type as in a cast, or "regexp" for the first group of `format`."""
    source: Name | None = None
    """A path, or for a time also "currentdate" or "P7D", the midnight so many days ago."""
    value: Annotated[str, BeforeValidator(as_text)] | None = None
    sql: Name | None = None
    """A DuckDB expression over the row."""
    parameters: Parameters = Field(default={}, repr=False)
    format: Names = ()
    timezone: TimeZone = "UTC"
    prefix: bool = False
    """A time pattern that does not fit the whole text may read just its start."""
    optional: bool = False
    """Null, and no error, where the expression does not match or no row has the source."""
    leading_zeros: bool = False
    nearest_float: bool = False
    truncate_times: bool = False
    """Cut a time to what its type can hold. Otherwise such a time rejects the row. The clock is always cut."""

    _variable = model_validator(mode="before")(variable_as_value)

    @model_validator(mode="after")
    def _check_one_origin(self) -> Self:
        if sum(origin is not None for origin in (self.source, self.value, self.sql)) != 1:
            raise ValueError(f"the field {self.name!r} needs either 'source' or 'value', or else 'sql'.")
        return self


class DeriveStep(Step):
    """Add or replace columns, in the order written, so that one field can use another."""

    type: Literal["derive"] = "derive"
    fields: Annotated[tuple[DerivedField, ...], Field(min_length=1)]

    def envelope_paths(self) -> Sequence[str]:
        return [field.source for field in self.fields if field.source and not CLOCK.fullmatch(field.source)]

    def split(self) -> Sequence[Self]:
        return [self.with_settings(fields=[field]) for field in self.fields]

    def for_empty_input(self) -> Self:
        return self.with_settings(fields=[field.with_settings(optional=True) for field in self.fields])


class FilterStep(Step):
    """Keep the rows for which an expression is true. The result counts the others."""

    type: Literal["filter"] = "filter"
    where: Name
    """A DuckDB expression over the row. Null counts as false."""
    parameters: Parameters = Field(default={}, repr=False)
    optional: bool = False
    """A field that no row has is null, and no error."""


class ExplodeStep(Step):
    """Make a row for each element of a list, with the element in the list's place."""

    type: Literal["explode"] = "explode"
    field: Name
    position: Name | None = None
    """A new column for the element's position, counted from 0."""
    keep_empty: bool = False
    """Give one row of nulls for a list that is empty, null or absent. Otherwise it gives none, and is counted."""
    optional: bool = False
    """A field that no row has is no error."""

    def input_paths(self) -> Sequence[str]:
        return [self.field]


class SelectStep(Step):
    """Keep only `columns`, in that order, or else all but those in `drop`."""

    type: Literal["select"] = "select"
    columns: Names = ()
    drop: Names = ()
    optional: bool = False
    """A column that the input lacks is no error. If it is to be kept, it is null in every row."""

    @model_validator(mode="after")
    def _check_keep_or_drop(self) -> Self:
        if bool(self.columns) == bool(self.drop):
            raise ValueError("a select needs either 'columns' or 'drop'.")
        return self

    def input_columns(self) -> Sequence[str]:
        return self.columns or self.drop


class CleanseStep(Step):
    """Replace unwanted characters in names."""

    type: Literal["cleanse"] = "cleanse"
    pattern: Name = "[^A-Za-z0-9_]"
    replacement: Name = "_"
    nested: bool = False
    """Also the keys inside values, at every depth."""


class BatchStep(Step):
    """Fold the columns that are not in `keep` into one column. An array also gathers neighbouring rows."""

    type: Literal["batch"] = "batch"
    keep: Names = ()
    into: Name
    container: Literal["array", "map", "record"] = "array"
    size: Annotated[int, Field(ge=1, le=1_000_000)] = 500

    def input_columns(self) -> Sequence[str]:
        return self.keep


class Baseline(Spec):
    """A secondary input, which gives the number that a rate is measured against."""

    source: AnySource
    field: Name | None = None
    """Sum the lengths of the lists here, or the whole numbers. Otherwise the rows are counted."""
    filters: dict[str, str] = {}  # noqa: RUF012
    """Only rows in which each of these paths holds a whole match of its regular expression."""


class Rate(Spec):
    """A count of this job's rows, divided by that of secondary inputs. Where the only column is a list, its items."""

    field: Name | None = None
    """Count only those in which this path holds something other than null or blank text."""
    against: tuple[Baseline, ...] = ()
    """With none, the count is divided by 1."""
    at_least: Share | None = None
    below: Share | None = None

    @model_validator(mode="after")
    def _require_bound(self) -> Self:
        if self.at_least is None and self.below is None:
            raise ValueError("a rate needs 'at_least' or 'below', such as 0.95.")
        return self


class ValidateStep(Step):
    """Pass the rows on, and fail the job before its commit unless they meet these checks."""

    type: Literal["validate"] = "validate"
    min_rows: NonNegativeInt | None = None
    max_rows: NonNegativeInt | None = None
    required: Names = ()
    unique: Names = ()
    """The paths of one key."""
    max_rejected_rows: NonNegativeInt | None = None
    max_rejected_share: Annotated[Share, Field(le=1)] | None = None
    rate: Rate | None = None
    discard_rows: bool = False
    """Pass no rows on, for a job that only checks."""

    @model_validator(mode="after")
    def _require_check(self) -> Self:
        if self.model_fields_set <= {"type", "discard_rows"}:
            raise ValueError("the step checks nothing. Add a setting, such as 'min_rows: 1'.")
        return self

    def input_paths(self) -> Sequence[str]:
        counted = [self.rate.field] if self.rate and self.rate.field else []
        return [*self.required, *self.unique, *counted]

    @property
    def limits_rejections(self) -> bool:
        return self.max_rejected_rows is not None or self.max_rejected_share is not None


class TagStep(Step):
    """Tag the primary key, and the delta fields that say which version of a row is the latest."""

    type: Literal["tag"] = "tag"
    primary_key: Names | None = None
    delta: Names | None = None
    allow_nulls: bool = False
    """Accept rows whose key or delta is null. `compact` refuses a dataset that has any."""

    @model_validator(mode="after")
    def _require_tag(self) -> Self:
        if self.primary_key is None and self.delta is None:
            raise ValueError("a tag needs 'primary_key' or 'delta'.")
        return self

    def input_paths(self) -> Sequence[str]:
        return [*(self.primary_key or ()), *(self.delta or ())]


class KeyringRef(Spec):
    """A keyring file, or an Airflow connection that holds a keyring."""

    path: Location | None = None
    conn_id: str | None = None

    @model_validator(mode="after")
    def _check_one_location(self) -> Self:
        if (self.path is None) == (self.conn_id is None):
            raise ValueError("give either 'path' or 'conn_id'.")
        return self


Codec = Literal["aes_gcm", "aes_rotating", "enc_basic", "enc_strong"]
"""`aes_gcm` is megadiff's own. The others are for exchange with Gobblin and DIL, and are weak."""

_Fields = Annotated[Names, Field(min_length=1)]


class EncryptStep(Step):
    """Replace the values at these paths with ciphertext. Null stays null."""

    type: Literal["encrypt"] = "encrypt"
    fields: _Fields
    keyring: KeyringRef
    codec: Codec = "aes_gcm"
    optional: bool = False
    """A column, or a key inside documents, that no row has is no error."""
    clear: Names = ()
    """The fields that may be stored in clear, though they are protected or named like one of `fields`."""

    def input_paths(self) -> Sequence[str]:
        return self.fields

    def protected_paths(self) -> Sequence[str]:
        return self.fields


class DecryptStep(Step):
    """Restore encrypted values. Without `fields`, all that are tagged as encrypted."""

    type: Literal["decrypt"] = "decrypt"
    fields: _Fields | None = None
    keyring: KeyringRef
    codec: Codec | None = None
    """For fields that carry no tag, as in files that another tool wrote."""

    @model_validator(mode="after")
    def _check_codec(self) -> Self:
        if self.codec and not self.fields:
            raise ValueError("'codec' is for fields that carry no tag. List them in 'fields'.")
        return self


class HashStep(Step):
    """Replace the values at these paths with keyed hashes. Equal values give equal hashes, and null stays null."""

    type: Literal["hash"] = "hash"
    fields: _Fields
    keyring: KeyringRef
    key: Annotated[str, BeforeValidator(as_text)] | None = None
    """The id of a key in the keyring. The default is its first, so adding a key changes no hash."""
    optional: bool = False
    """A column, or a key inside documents, that no row has is no error."""
    clear: Names = ()
    """The fields that may stay as they are, though they are named like one of `fields`."""

    def input_paths(self) -> Sequence[str]:
        return self.fields

    def protected_paths(self) -> Sequence[str]:
        return self.fields


class PythonStep(Step):
    """A function of the user's, from a record batch and the options to a record batch."""

    type: Literal["python"] = "python"
    function: str | Callable[..., Any]
    """The function, or its import path, such as "shop.steps:add_total"."""
    options: FreeForm = Field(default={}, repr=False)

    @field_validator("function", mode="before")
    @classmethod
    def _check_function(cls, function: object) -> object:
        if not callable(function) and not (function and isinstance(function, str)):
            raise ValueError('this needs a function, or its import path, such as "shop.steps:add_total".')
        return function

    @property
    def name(self) -> str:
        """The function's name in messages and in saved settings."""
        if isinstance(self.function, str):
            return self.function
        named = self.function if hasattr(self.function, "__qualname__") else type(self.function)
        return f"{named.__module__}:{named.__qualname__}"

    @field_serializer("function", when_used="json")
    def _name_function(self, function: object) -> str:
        return self.name


def _expand_function(step: object) -> object:
    """Let a plain function stand for a `python` step."""
    return {"type": "python", "function": step} if callable(step) and not isinstance(step, type) else step


AnyStep = Annotated[
    CastStep
    | DeriveStep
    | FilterStep
    | ExplodeStep
    | SelectStep
    | HashStep
    | CleanseStep
    | BatchStep
    | ValidateStep
    | TagStep
    | EncryptStep
    | DecryptStep
    | PythonStep,
    Field(discriminator="type"),
    BeforeValidator(_expand_function),
]
"""Every step. To add one, list its spec here and write `plan` in the module `pipeline.steps.<type>`."""
