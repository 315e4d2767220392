"""Decode the values of a Parquet file that Arrow's reader leaves as they are stored."""

from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from airflow_provider_megadiff.formats.julian import LegacyCalendar
from airflow_provider_megadiff.formats.pandas.metadata import PandasMetadata
from airflow_provider_megadiff.formats.parquet.int96 import FieldNames
from airflow_provider_megadiff.formats.parquet.variant import decode_variants

_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"


@dataclass(frozen=True)
class Decoder:
    """What the footer of one file says about its values. Sent to workers."""

    calendar: LegacyCalendar | None
    has_variants: bool
    pandas: PandasMetadata | None

    @classmethod
    def of(cls, parquet: pq.ParquetFile, int96_fields: frozenset[FieldNames]) -> Self:
        """Build the decoder for an open file from its footer."""
        metadata = parquet.metadata.metadata or {}
        # Arrow shows the annotation of a group only in the schema's text. Spark 4.0 wrote none.
        has_variants = "(Variant(" in str(parquet.schema) or b'"variant"' in metadata.get(_SPARK_SCHEMA, b"")
        return cls(
            LegacyCalendar.of(metadata, int96_fields),
            has_variants,
            PandasMetadata.of(parquet.schema_arrow, parquet.metadata.num_rows),
        )

    def decode(self, batch: pa.RecordBatch, first_row: int) -> pa.RecordBatch:
        """Decode a batch whose first row has this number in the file."""
        if self.calendar:
            batch = self.calendar.to_gregorian(batch)
        if self.has_variants:
            batch = decode_variants(batch)
        return self.pandas.restore(batch, first_row) if self.pandas else batch
