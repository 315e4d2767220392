"""Translate `ms.csv` to the settings of a CSV source."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, model_validator

from airflow_provider_megadiff.dil.properties import Attributes, Properties, Settings, split_list
from airflow_provider_megadiff.errors import JobError, error_context
from airflow_provider_megadiff.spec.limits import MAX_COLUMNS

_CUSTOM_ORDER = "converter.csv_to_json.custom_order"
_CODE_POINT = re.compile(r"\\?[uU]([0-9a-cA-CeEfF][0-9a-fA-F]{3})")
_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")


def _decode_characters(text: str) -> str:
    return _CODE_POINT.sub(lambda match: chr(int(match[1], 16)), text.strip(" ") or text)


def _parse_character(text: str) -> str:
    text = _decode_characters(text)
    if len(text) != 1:
        raise ValueError("this must be one character, or its code, such as u0009.")
    return text


def _check_line_break(text: str) -> str:
    if _decode_characters(text) not in ("\n", "\r", "\r\n"):
        raise ValueError("only LF, CR and CRLF can end a record. Leave this out.")
    return text


def _parse_positions(text: object) -> list[int]:
    positions: list[int] = []
    for piece in str(text).split(","):
        match = _RANGE.fullmatch(piece)
        if not match or (match[2] and int(match[2]) <= int(match[1])) or int(match[2] or match[1]) >= MAX_COLUMNS:
            raise ValueError(f"this must list positions below {MAX_COLUMNS:,} and rising ranges, such as 0,2-4.")
        positions += range(int(match[1]), int(match[2] or match[1]) + 1)
        if len(positions) > MAX_COLUMNS:
            raise ValueError(f"this lists more than the limit of {MAX_COLUMNS:,} columns.")
    return positions


_Character = Annotated[str, AfterValidator(_parse_character)]
_FieldType = Literal["string", "int", "long", "double", "float", "boolean"]


class Csv(Attributes):
    """The attributes of `ms.csv`."""

    column_header_index: Annotated[int, Field(ge=-1)] = -1
    lines_to_skip: NonNegativeInt | None = None
    field_separator: _Character | None = None
    quote_character: _Character = '"'
    escape_character: _Character = "\\"
    record_separator: Annotated[str, AfterValidator(_check_line_break)] = "\n"
    column_projection: Annotated[list[int], BeforeValidator(_parse_positions)] | None = None
    default_field_type: Annotated[_FieldType, BeforeValidator(lambda name: str(name).lower())] | None = None
    max_failures: NonNegativeInt = 0
    keep_null_string: bool = False

    @model_validator(mode="after")
    def _check_header_is_skipped(self) -> Self:
        if self.skipped <= self.column_header_index:
            raise ValueError(f"linesToSkip counts the header, so it must be at least {self.column_header_index + 1}.")
        return self

    @property
    def skipped(self) -> int:
        """The number of lines before the data, including the header."""
        return self.column_header_index + 1 if self.lines_to_skip is None else self.lines_to_skip


def build_csv_source(properties: Properties, csv: Csv, names: list[str], *, converted: bool) -> Settings:
    """Build the settings of the CSV source. It has `header` only if cells are matched to columns by name.

    Args:
        properties: The job's properties.
        csv: The attributes of `ms.csv`.
        names: The declared columns that are filled from cells.
        converted: Whether the rows go through CsvToJsonConverterV2.
    """
    source: Settings = {"separator": csv.field_separator or ",", "header": False, "skip_rows": csv.skipped}
    order = split_list(properties.text(_CUSTOM_ORDER)) if converted else []
    positions = _choose_positions(csv, names, order)
    if positions is None and csv.column_header_index >= 0:
        source |= {
            "header": True,
            "separator": csv.field_separator,
            "skip_rows": csv.column_header_index,
            "skip_after_header": csv.skipped - csv.column_header_index - 1,
        }
    elif names:
        source |= {"columns": names, "positions": positions or list(range(len(names))), "drop_extra_cells": True}
    escapes = csv.escape_character not in (csv.quote_character, "\0")
    keeps_empty = bool(order) or not converted
    null_values = [] if keeps_empty else [""]
    if converted and not csv.keep_null_string:
        null_values.append("null")
    return source | {
        "quote": None if csv.quote_character == "\0" else csv.quote_character,
        "escape": csv.escape_character if escapes else None,
        "skip_spaces": False,
        "empty_rows": "keep",
        "pad_short_rows": True,
        "keep_empty": keeps_empty,
        "null_values": null_values,
    }


def _choose_positions(csv: Csv, names: list[str], order: list[str]) -> list[int | None] | None:
    """Return the position of each column's cell, or None if the job does not choose cells by position."""
    projection = csv.column_projection
    if projection and len(projection) != len(names):
        raise JobError(
            f"ms.csv: columnProjection picks {len(projection)} cells, but ms.output.schema has {len(names)} columns "
            "that are not derived. Give one cell for each."
        )
    if order in ([], list(map(str, range(len(names))))):
        return None if projection is None else list(projection)
    with error_context(_CUSTOM_ORDER):
        if len(order) != len(names) or not all(re.fullmatch("-?[0-9]{1,9}", index) for index in order):
            raise JobError(f"give a cell's position for each of the {len(names)} columns of ms.output.schema.")
        if max(map(int, order)) >= len(names):
            raise JobError(f"the schema picks {len(names)} cells, so each position must be below that.")
        if projection is None and csv.column_header_index >= 0:
            raise JobError("this cannot reorder cells that are chosen by header. Add columnProjection to ms.csv.")
    cells = projection or range(len(names))
    return [None if index < 0 else cells[index] for index in map(int, order)]
