"""Reading file sources in tests."""

import pickle

from airflow_provider_megadiff.spec.access import no_connections
from airflow_provider_megadiff.spec.registry import parse_source
from airflow_provider_megadiff.stores.registry import open_source


def opened(path, resolve=no_connections, **settings):
    return open_source(parse_source({"path": str(path), **settings}), resolve)


def read(path, resolve=no_connections, **settings):
    """Every row as a dict, without its nulls. Splits pass through pickle, as they do on a cluster."""
    with opened(path, resolve, **settings) as reading:
        batches = [batch for split in pickle.loads(pickle.dumps(reading.splits)) for batch in split.read()]
    for batch in batches:
        batch.validate(full=True)
    rows = [row for batch in batches for row in batch.to_pylist()]
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def places(path, **settings):
    """The place of every row, without the folder."""
    with opened(path, **settings) as reading:
        counts = [(split, sum(batch.num_rows for batch in split.read())) for split in reading.splits]
        return [split.location(row).rpartition("/")[2] for split, rows in counts for row in range(rows)]
