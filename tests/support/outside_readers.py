"""Columns of every type, with what another program must read from a Parquet sink that holds them."""

import datetime as dt
import uuid
from decimal import Decimal

import pyarrow as pa

ID = uuid.UUID(int=2**127 + 5)
MOMENT = dt.datetime(2024, 3, 10, 2, 30, 1, 250_000)
NANOSECONDS = 1_710_037_801_250_000_001
WIDE = "1" * 40 + ".25"

CASES = {
    "uuid": (pa.uuid(), ID.bytes, str(ID)),
    "time_s": (pa.time32("s"), dt.time(8, 30), "08:30:00"),
    "time_us": (pa.time64("us"), MOMENT.time(), "02:30:01.25"),
    "time_ns": (pa.time64("ns"), 1, "00:00:00.000000001"),
    "local_s": (pa.timestamp("s"), MOMENT.replace(microsecond=0), MOMENT.replace(microsecond=0)),
    "local_us": (pa.timestamp("us"), MOMENT, MOMENT),
    "local_ns": (pa.timestamp("ns"), NANOSECONDS, "2024-03-10T02:30:01.250000001"),
    "instant_us": (pa.timestamp("us", "Asia/Tokyo"), NANOSECONDS // 1000, MOMENT.replace(tzinfo=dt.UTC)),
    "instant_ns": (pa.timestamp("ns", "UTC"), NANOSECONDS, "2024-03-10T02:30:01.250000001Z"),
    "old_day": (pa.date32(), dt.date(1, 1, 1), dt.date(1, 1, 1)),
    "duration": (pa.duration("ms"), 1500, "P0M0DT1.5S"),
    "period": (pa.month_day_nano_interval(), (1, 2, 3), "P1M2DT0.000000003S"),
    **{f"uint{bits}": (pa.type_for_alias(f"uint{bits}"), 2**bits - 1, 2**bits - 1) for bits in (8, 16, 32, 64)},
    "int8": (pa.int8(), -128, -128),
    "float32": (pa.float32(), 0.5, 0.5),
    "money": (pa.decimal128(12, 2), Decimal("-19.90"), Decimal("-19.90")),
    "wide": (pa.decimal256(50, 2), Decimal(WIDE), WIDE),
    "fixed": (pa.binary(2), b"\0\xff", b"\0\xff"),
    "nothing": (pa.null(), None, None),
    "nothings": (pa.list_(pa.null()), [None], [None]),
    "lines": (pa.list_(pa.struct({"at": pa.time32("ms")})), [{"at": dt.time(8)}, None], [{"at": "08:00:00"}, None]),
    "by_time": (pa.map_(pa.time32("s"), pa.uint64()), [(dt.time(8), 2**64 - 1)], [("08:00:00", 2**64 - 1)]),
    "twins": (pa.struct(dict.fromkeys(["a", "A", "a_2"], pa.int8())), (1, 2, 3), {"a": 1, "A_3": 2, "a_2": 3}),
    "no_fields": (pa.struct([]), {}, "{}"),
    "UUID": (pa.string(), "a twin", "a twin"),
}
ROWS = pa.table({name: pa.array([value, None], to) for name, (to, value, _) in CASES.items()})
FIRST_ROW = {"UUID_2" if name == "UUID" else name: seen for name, (_, _, seen) in CASES.items()}
EXPECTED = [FIRST_ROW, dict.fromkeys(FIRST_ROW)]
