"""Convert the Julian dates that Spark writes in its legacy mode, and always wrote before version 3.

In such files, the day that Spark shows as 0001-01-01 has the number of the Gregorian 0000-12-30. Parquet and Avro files
record this in their metadata, but only Spark's own reader checks it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.nested import replace_arrays
from airflow_provider_megadiff.values.time import iso
from airflow_provider_megadiff.values.time.reference import DAY

SPARK_VERSION = b"org.apache.spark.version"

_FIRST_GREGORIAN_DAY = -141_427  # 1582-10-15
_FIRST_DAY_OF_1900 = -25_567
_JULIAN_MARCH_1_OF_YEAR_0 = -719_470


@dataclass(frozen=True)
class LegacyCalendar:
    """Which values of a file count their days in the Julian calendar."""

    dates: bool
    """Whether dates, and timestamps with a time zone, are Julian."""
    int96: frozenset[tuple[str, ...]]
    """The INT96 fields that are Julian."""
    written_in_utc: bool

    @classmethod
    def of(cls, metadata: Mapping[bytes, bytes], int96: frozenset[tuple[str, ...]] = frozenset()) -> Self | None:
        """Read a file's key-value metadata as Spark does. Returns None if all its values are Gregorian."""
        version = metadata.get(SPARK_VERSION, b"")
        dates = b"org.apache.spark.legacyDateTime" in metadata or version.startswith((b"1.", b"2."))
        if b"org.apache.spark.legacyINT96" not in metadata and not version.startswith((b"1.", b"2.", b"3.0.")):
            int96 = frozenset()
        in_utc = metadata.get(b"org.apache.spark.timeZone") in (b"UTC", b"Etc/UTC", b"GMT", b"Z")
        return cls(dates, int96, in_utc) if dates or int96 else None

    def to_gregorian(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Give each date and time the number of the same year, month and day in the Gregorian calendar."""
        return replace_arrays(batch, self._convert)

    def _convert(self, names: tuple[str, ...], array: pa.Array) -> pa.Array | None:
        if self.dates and pa.types.is_date32(array.type):
            days = iso.read_ticks(array).astype(np.int64)
            return pa.array(_rebase_days(days).astype(np.int32), array.type, mask=~arrays.present(array))
        if not pa.types.is_timestamp(array.type) or not (names in self.int96 or (self.dates and array.type.tz)):
            return None
        per_day = DAY * 10 ** iso.UNIT_DIGITS[array.type.unit]
        days, ticks = np.divmod(iso.read_ticks(array), per_day)
        # Before 1900, Java's two time libraries also disagree about the offsets of time zones.
        if not self.written_in_utc and (days < _FIRST_DAY_OF_1900).any():
            raise DataError(
                f"the column {names[0]!r} has a time before 1900 in Spark's legacy calendar, which only Spark can "
                "convert. Compare a Spark DataFrame of the file, or write it again with the rebase mode CORRECTED"
            )
        return pa.array(_rebase_days(days) * per_day + ticks, array.type, mask=~arrays.present(array))


def _rebase_days(days: arrays.Indices) -> arrays.Indices:
    """Convert Julian day numbers to Gregorian ones. Days from 1582-10-15 on are unchanged."""
    if not (days < _FIRST_GREGORIAN_DAY).any():
        return days
    # In years that start in March, the leap day comes last, and both calendars number the days of a year alike.
    years = (4 * (days - _JULIAN_MARCH_1_OF_YEAR_0) + 3) // 1461
    return np.where(days < _FIRST_GREGORIAN_DAY, days + 2 - years // 100 + years // 400, days)
