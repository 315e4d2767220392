"""Restore the index, periods and intervals that pandas keeps in the metadata of an Arrow table or Parquet file.

Without them, two frames that differ only in these values would match. This module does not import pandas.
"""

import json
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.values.arrays import present

UNNAMED_INDEX = "__index_level_{}__"
"""What pandas calls a level of an index that has no name."""

_PARAMETERS = {"pandas.period": "freq", "pandas.interval": "closed"}
"""The parameter of each extension type without which its stored values mean something else."""


@dataclass(frozen=True)
class PandasMetadata:
    """How the stored columns differ from the frame's."""

    range_index: tuple[str, range] | None
    """A named index of evenly spaced integers, which is stored as its start and step."""
    row_numbers: str | None
    """The stored column that is only an unnamed index of row numbers."""
    parameters: dict[str, dict[str, str]]
    """By column, the frequency of its periods or the closed side of its intervals."""

    @classmethod
    def of(cls, schema: pa.Schema, rows: int | None = None) -> Self | None:
        """Read the metadata of a table with `rows` rows, if known. Return None if the columns need no change."""
        range_index = row_numbers = None
        match (schema.pandas_metadata or {}).get("index_columns"):
            case [{"name": name, "start": start, "stop": stop, "step": step}] if name is not None:
                # As in pandas, a range of another length is left over from a table that this one was cut from.
                if rows in (None, len(range(start, stop, step))) and str(name) not in schema.names:
                    range_index = str(name), range(start, stop, step)
            case [name] if name == UNNAMED_INDEX.format(0) and name in schema.names:
                row_numbers = name if pa.types.is_integer(schema.field(name).type) else None
        found = {field.name: _read_type_parameter(field) for field in schema}
        parameters = {name: parameter for name, parameter in found.items() if parameter}
        return cls(range_index, row_numbers, parameters) if range_index or row_numbers or parameters else None

    def restore(self, batch: pa.RecordBatch, first_row: int) -> pa.RecordBatch:
        """Restore the frame's columns in a batch, which may hold only some of the stored ones.

        `first_row` is the position of the batch's first row in the table.
        """
        for name, parameter in self.parameters.items():
            if name in batch.schema.names:
                position = batch.schema.get_field_index(name)
                batch = batch.set_column(position, name, _add_parameter(batch[name], parameter))
        if self.range_index:
            name, index = self.range_index
            labels = index[first_row : first_row + len(batch)]
            batch = batch.append_column(name, pa.array(np.arange(labels.start, labels.stop, labels.step)))
        return batch.drop_columns(self.row_numbers) if self.row_numbers in batch.schema.names else batch


def _read_type_parameter(field: pa.Field) -> dict[str, str] | None:
    # Arrow knows these types only once pandas has registered them. Until then they stay in the field's metadata.
    if isinstance(field.type, pa.ExtensionType):
        name, serialized = field.type.extension_name, field.type.__arrow_ext_serialize__()
    else:
        metadata = field.metadata or {}
        name = metadata.get(b"ARROW:extension:name", b"").decode()
        serialized = metadata.get(b"ARROW:extension:metadata")
    if name not in _PARAMETERS:
        return None
    return {_PARAMETERS[name]: json.loads(serialized)[_PARAMETERS[name]]}


def _add_parameter(array: pa.Array, parameter: dict[str, str]) -> pa.Array:
    stored = array.storage if isinstance(array, pa.ExtensionArray) else array
    is_interval = pa.types.is_struct(stored.type)
    fields = dict(zip(stored.type.names, stored.flatten(), strict=True)) if is_interval else {"ordinal": stored}
    fields |= {name: pa.repeat(value, len(stored)) for name, value in parameter.items()}
    return pa.StructArray.from_arrays(list(fields.values()), list(fields), mask=pa.array(~present(stored)))
