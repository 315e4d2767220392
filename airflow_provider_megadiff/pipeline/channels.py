"""What travels with a stream's rows without being part of them.

An engine moves only record batches, so there are two conventions:

- A **metadata column** has a name that starts with U+0000. It holds a value from around the row, such as a unit's
  variable or a field of the envelope. Steps can read it, and no sink writes it.
- A **channel** is a kind of batch, named in the batch's schema metadata. One pass over a source can then give the
  rows, the rejected rows and the keys of each uniqueness check.
"""

from collections.abc import Generator

import pyarrow as pa

from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.values.schema import Column

_METADATA_PREFIX = "\0"
ENVELOPE = f"{_METADATA_PREFIX}envelope"
"""In lineage, the path of the whole document around the row."""

WINDOW_COLUMN = Column(f"{_METADATA_PREFIX}window", pa.int32())
"""Carries the window's rank beside the rows of a snapshot, whose rows have windows of their own."""

ROWS, REJECTED = "rows", "rejected"
_CHANNEL_KEY = b"megadiff.channel"


def is_metadata_column(name: str) -> bool:
    """Tell whether a column holds a value from around the row, and not one of the row's own."""
    return name.startswith(_METADATA_PREFIX)


def unit_column(variable: str) -> str:
    """Name the metadata column that holds a variable of the row's unit."""
    return f"{_METADATA_PREFIX}unit {variable}"


def envelope_column(path: str) -> str:
    """Name the metadata column that holds the value at a path of the row's envelope."""
    return f"{ENVELOPE} {path}"


def marked_column(name: str) -> str:
    """Name the metadata column that holds a document column with its marks, while a step sees it without them."""
    return f"{_METADATA_PREFIX}marked {name}"


def stage_channel(index: int) -> str:
    """Name the channel for the side output of the stage at this index."""
    return f"stage {index}"


def put_on_channel(batch: pa.RecordBatch, channel: str) -> pa.RecordBatch:
    """Label a batch, so that `read_channel` finds it."""
    return batch.replace_schema_metadata({_CHANNEL_KEY: channel})


def read_channel(channel: str, split: Split) -> Generator[pa.RecordBatch, None, None]:
    """Yield the batches of one channel from the staged output of a stream."""
    for batch in split.read():
        if (batch.schema.metadata or {}).get(_CHANNEL_KEY, ROWS.encode()) == channel.encode():
            yield batch.replace_schema_metadata()
