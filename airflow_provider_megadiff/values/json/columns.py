"""The members of maps, turned into a column for each key."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.values.json import canonical
from airflow_provider_megadiff.values.json.documents import JsonType, Members, json_types
from airflow_provider_megadiff.values.tables import check_names


def field_columns(members: Members, fields: Collection[str] | None, label: str) -> dict[str, pa.Array]:
    """A document column for each key that some map has, in the order first seen. `fields` keeps only those."""
    keys = pc.dictionary_encode(members.keys)
    names = canonical.content(keys.dictionary).to_pylist()
    wanted = {code: name for code, name in enumerate(names) if fields is None or name in fields}
    if None in wanted.values():
        raise DataError(f"{label} has a field whose name is not Unicode. List the others in 'fields'.")
    check_names(list(wanted.values()), label)
    # For each column and row, the member that fills it. The last line takes the members that are not wanted.
    lines = np.full(len(names), len(wanted))
    lines[list(wanted)] = np.arange(len(wanted))
    grid = np.full((len(wanted) + 1, members.containers), -1, np.int32)
    filling = np.where(json_types(members.values) == JsonType.NULL, -1, np.arange(len(keys), dtype=np.int32))
    grid[lines.take(keys.indices.to_numpy()), members.parents] = filling
    return {
        name: members.values.take(pa.array(line, mask=line < 0))
        for name, line in zip(wanted.values(), grid, strict=False)
    }
