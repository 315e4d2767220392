"""What a store gives, as plain values."""

import json
import pickle

import pyarrow as pa
import pytest

from airflow_provider_megadiff.spec.access import no_connections
from airflow_provider_megadiff.spec.registry import parse_source
from airflow_provider_megadiff.stores.registry import open_source
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.schema import Column

WITH_SERVERS = pytest.mark.usefixtures("database_servers")


def opened(source, resolve=no_connections):
    return open_source(parse_source(source), resolve)


def texts_of(reading, splits=None):
    """Each row as canonical text by column, without its nulls. Splits are read as an executor would read them."""
    columns, rows = {column.name: column for column in reading.schema.columns}, []
    for split in reading.splits if splits is None else splits:
        for batch in pickle.loads(pickle.dumps(split)).read():
            batch.validate()
            texts = {}
            for field, array in zip(batch.schema, batch.columns, strict=True):
                column = columns.get(field.name) or Column.document(field.name)
                assert field.type == column.type
                texts[field.name] = column_texts(column, array).to_pylist()
            rows += ({k: v[row] for k, v in texts.items() if v[row] is not None} for row in range(batch.num_rows))
    return rows


def read_texts(source, resolve=no_connections):
    with opened(source, resolve) as reading:
        return texts_of(reading)


def ids(rows, column="id"):
    return sorted(json.loads(row[column]) for row in rows)


def fetched(reading, **keys):
    """The rows that a reading gives again for these keys, which are canonical text."""
    return texts_of(
        reading, reading.fetch(pa.table({name: pa.array(texts, pa.string()) for name, texts in keys.items()}))
    )
