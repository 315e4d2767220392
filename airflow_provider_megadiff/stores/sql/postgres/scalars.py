"""How each PostgreSQL type travels to Arrow. ADBC is trusted only with the types that it hands on unchanged."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.stores.sql.conditions import Family
from airflow_provider_megadiff.stores.sql.postgres_session import PRINTED_TEXT
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Transform
from airflow_provider_megadiff.values.json import canonical
from airflow_provider_megadiff.values.schema import Notation
from airflow_provider_megadiff.values.time import iso

_DAYS_TO_2000 = 10_957
_OUT_OF_RANGE = "a value lies outside the range of Arrow's {}. Cast the column to text in a 'query'"


@dataclass(frozen=True)
class Scalar:
    """The way of one type. In its SQL, `{0}` stands for the value."""

    select: str
    type: pa.DataType | None
    """None for canonical text."""
    family: Family | None = None
    decode: Transform | None = None
    """By default, what arrives is cast to the type."""
    notation: Notation = field(default_factory=Notation)

    @property
    def is_text(self) -> bool:
        """Tell whether a value is sent as the server's own text, other than that of a number."""
        return self.type == pa.string() or (self.type is None and self.family is None)

    def decoded(self, sent: pa.Array) -> pa.Array:
        return self.decode(sent) if self.decode else sent.cast(self.type)


def _records(sent: pa.Array, layout: Any) -> npt.NDArray[Any]:
    """The values that are not null, from PostgreSQL's binary form."""
    return np.frombuffer(arrays.text_bytes(sent.drop_null().view(pa.string()))[0], layout)


def _times(to: pa.DataType, ticks_to_2000: int, sent: pa.Array) -> pa.Array:
    width, infinity = to.bit_width // 8, iso.infinity_of(to)
    ticks = _records(sent, f">i{width}").astype(f"i{width}")
    finite = (ticks > -infinity) & (ticks < infinity)
    if (finite & (ticks >= infinity - ticks_to_2000)).any():
        raise DataError(_OUT_OF_RANGE.format("timestamps, which ends in the year 294247"))
    ticks = np.where(finite, ticks + ticks_to_2000, np.maximum(ticks, -infinity))
    return arrays.spread(pa.array(ticks).view(to), arrays.present(sent))


def _intervals(sent: pa.Array) -> pa.Array:
    given = _records(sent, [("microseconds", ">i8"), ("days", ">i4"), ("months", ">i4")])
    if ((given["microseconds"] > 2**63 // 1000) | (given["microseconds"] < -(2**63 // 1000))).any():
        raise DataError(_OUT_OF_RANGE.format("intervals, which is 2,562,047 hours"))
    values = np.rec.fromarrays([given["months"], given["days"], given["microseconds"] * 1000], "i4,i4,i8")
    intervals = pa.Array.from_buffers(pa.month_day_nano_interval(), len(values), [None, pa.py_buffer(values.tobytes())])
    return arrays.spread(intervals, arrays.present(sent))


def _uuids(sent: pa.Array) -> pa.Array:
    return sent.cast(pa.binary(16)).cast(pa.uuid())


def _time(name: str, to: pa.DataType, family: Family | None, ticks_to_2000: int) -> Scalar:
    return Scalar(f"{name}_send({{0}})", to, family, partial(_times, to, ticks_to_2000))


_TEXT = Scalar("{0}::text", pa.string(), Family.STRING)  # the cast drops the padding of a CHAR
_JSON = Scalar("{0}::text", None, decode=canonical.canonicalise, notation=Notation(json=True))
ANY_NUMBER = Scalar("{0}::numeric::text", None, Family.DECIMAL, canonical.numbers)
AS_JSON = Scalar("to_json({0})::text", None, decode=canonical.canonicalise)
_PRINTED = Scalar(PRINTED_TEXT, pa.string())

_BUILT_IN = {
    "bool": Scalar("{0}::bool", pa.bool_()),
    "int2": Scalar("{0}::int2", pa.int16(), Family.INTEGER),
    "int4": Scalar("{0}::int4", pa.int32(), Family.INTEGER),
    "int8": Scalar("{0}::int8", pa.int64(), Family.INTEGER),
    "float4": Scalar("{0}::float4", pa.float32(), Family.FLOAT),
    "float8": Scalar("{0}::float8", pa.float64(), Family.FLOAT),
    "text": _TEXT,
    "varchar": _TEXT,
    "bpchar": replace(_TEXT, notation=Notation(padded=True)),
    "bytea": Scalar("{0}::bytea", pa.binary()),
    "uuid": Scalar("uuid_send({0})", pa.uuid(), Family.UUID, _uuids),
    "json": _JSON,
    "jsonb": _JSON,
    "date": _time("date", pa.date32(), Family.DATE, _DAYS_TO_2000),
    "time": _time("time", pa.time64("us"), None, 0),
    "timestamp": _time("timestamp", pa.timestamp("us"), Family.LOCAL, _DAYS_TO_2000 * 86_400 * 10**6),
    "timestamptz": _time("timestamptz", pa.timestamp("us", "UTC"), Family.INSTANT, _DAYS_TO_2000 * 86_400 * 10**6),
    "interval": Scalar("interval_send({0})", pa.month_day_nano_interval(), decode=_intervals),
}


def scalar_of(name: str | None, modifier: int, money_scale: int) -> Scalar:
    """`name` is None for a type that is not built in."""
    if name == "money":
        return Scalar(ANY_NUMBER.select, pa.decimal128(19, money_scale), notation=Notation(currency=True))
    if name == "numeric":
        precision, scale = divmod(modifier - 4, 2**16)
        fits = modifier >= 0 and scale <= precision <= 38
        return Scalar(ANY_NUMBER.select, pa.decimal128(precision, scale), Family.DECIMAL) if fits else ANY_NUMBER
    return _BUILT_IN.get(name or "", _PRINTED)
