"""Turn the members of maps into a column for each key."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.values.json import canonical
from airflow_provider_megadiff.values.json.documents import JsonType, Members, json_types
from airflow_provider_megadiff.values.tables import check_names


def field_columns(members: Members, fields: Collection[str] | None, label: str) -> dict[str, pa.Array]:
    """Build a document column for each key that some map has, in the order first seen.

    Args:
        members: The members of the maps, as canonical text.
        fields: The keys to keep, or None for all.
        label: The source's name in messages.
    """
    keys = pc.dictionary_encode(members.keys)
    names = canonical.content(keys.dictionary).to_pylist()
    wanted = {code: name for code, name in enumerate(names) if fields is None or name in fields}
    if None in wanted.values():
        raise DataError(f"{label} has a field whose name is not Unicode. List the others in 'fields'.")
    check_names(list(wanted.values()), label)
    column_of_key = np.full(len(names), -1)
    column_of_key[list(wanted)] = np.arange(len(wanted))
    targets = column_of_key.take(keys.indices.to_numpy())
    targets[json_types(members.values) == JsonType.NULL] = -1
    return dict(zip(wanted.values(), members.to_columns(targets, len(wanted)), strict=True))
