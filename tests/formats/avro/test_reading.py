"""Files that other programs wrote, with fastavro as the reference."""

import datetime as dt
import random
import uuid
from decimal import Decimal

import fastavro
import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st

from airflow_provider_megadiff.errors import DataError, TransientError
from airflow_provider_megadiff.spec.access import no_connections
from airflow_provider_megadiff.spec.files import AvroSource
from airflow_provider_megadiff.stores.files import avro
from airflow_provider_megadiff.stores.registry import open_source
from airflow_provider_megadiff.values.schema import ColumnKind
from tests.support.avro import avro_file, canonical_text, fields, long, raw_file, schemas_and_values, sized
from tests.support.datasets import read, table_of, texts
from tests.support.docs import ROOT


def rows_in(path):
    return read({"type": "avro", "path": str(path)})[1].to_pylist()


@settings(max_examples=120)
@given(schemas_and_values(), st.sampled_from([1, 40]), st.sampled_from([1, 100, 10**6]))
def test_any_schema_reads_as_it_does_in_fastavro(tmp_path, case, repeats, block_bytes):
    """Forty repeats make enough lanes for numpy, in rows and in small blocks."""
    avro_type, values = case
    rows = [{"v": value, "end": index} for index, value in enumerate(values * repeats)]
    path = avro_file(tmp_path / "a.avro", fields(v=avro_type, end="long"), rows, sync_interval=block_bytes)
    with path.open("rb") as file:
        expected = [None if row["v"] is None else canonical_text(row["v"]) for row in fastavro.reader(file)]
    assert texts(*read(path)) == {"v": expected, "end": list(map(str, range(len(rows))))}


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


MOMENT = dt.datetime(1969, 12, 31, 1, 2, 3, 4000)


@pytest.mark.parametrize(
    ("avro_type", "value", "arrow_type"),
    [
        (logical("int", "date"), dt.date(1, 1, 1), pa.date32()),
        (logical("int", "time-millis"), MOMENT.time(), pa.time32("ms")),
        (logical("long", "time-micros"), MOMENT.time(), pa.time64("us")),
        (logical("long", "timestamp-millis"), MOMENT.replace(tzinfo=dt.UTC), pa.timestamp("ms", "UTC")),
        (logical("long", "local-timestamp-micros"), MOMENT, pa.timestamp("us")),
        (logical("string", "uuid"), uuid.UUID(int=2**127 + 10), pa.uuid()),
        (logical("bytes", "decimal", precision=38, scale=1), Decimal(f"-{'9' * 37}.9"), pa.decimal128(38, 1)),
        (logical("bytes", "decimal", precision=70), Decimal("9" * 70), pa.decimal256(70, 0)),
        (logical("fixed", "decimal", name="F", size=20, precision=4, scale=2), Decimal("-1.28"), pa.decimal128(4, 2)),
        (logical("long", "a-type-of-the-future"), 5, pa.int64()),
    ],
)
def test_logical_types(tmp_path, avro_type, value, arrow_type):
    schema, table = read(avro_file(tmp_path / "a.avro", fields(v=["null", avro_type]), [{"v": value}, {"v": None}]))
    assert (schema["v"].type, table["v"].to_pylist()) == (arrow_type, [value, None])


@pytest.mark.parametrize(
    ("avro_type", "data", "text"),
    [
        (logical("long", "timestamp-nanos"), long(1), '"1970-01-01T00:00:00.000000001Z"'),
        (logical("fixed", "uuid", name="F", size=16), bytes(15) + b"\xab", '"00000000-0000-0000-0000-0000000000ab"'),
        (logical("fixed", "duration", name="F", size=12), b"\1\0\0\0\2\0\0\0\3\0\0\0", '"P1M2DT0.003S"'),
        (logical("bytes", "big-decimal"), sized(sized(b"\xff\x85") + long(2)), "-1.23"),
        (logical("bytes", "decimal", precision=99, scale=1), sized((10**90 + 1).to_bytes(40)), f"1{'0' * 89}.1"),
        (logical("bytes", "decimal", precision=2, scale=3), sized(b"a"), '"YQ=="'),
        ({"type": "string", "sqlType": "JSON"}, sized(b'{"b": 1.0, "a": []}'), '{"a":[],"b":1}'),
        ({"type": "array", "items": "int"}, long(-2) + long(2) + b"\2\4" + long(1) + b"\6\0", "[1,2,3]"),
        ({"type": "array", "items": "null"}, long(2) + long(-1) + b"\0\0", "[null,null,null]"),
        ({"type": "map", "values": "int"}, long(-1) + long(3) + b"\2b\2" + long(1) + b"\2a\4\0", '{"a":2,"b":1}'),
    ],
)
@pytest.mark.parametrize("blocks", [1, 30])
def test_what_fastavro_does_not_write(tmp_path, avro_type, data, text, blocks):
    path = raw_file(tmp_path / "a.avro", fields(v=avro_type), *[(2, data * 2)] * blocks)
    assert texts(*read(path)) == {"v": [text] * 2 * blocks}


def test_named_types_and_recursion(tmp_path):
    colour = {"type": "enum", "name": "paint.Colour", "symbols": ["RED", "BLUE"]}
    schema = fields(a=colour, b="paint.Colour", next=["null", "Row"]) | {"namespace": "shop"}
    last = {"a": "BLUE", "b": "BLUE", "next": None}
    found, table = read(avro_file(tmp_path / "a.avro", schema, [{"a": "RED", "b": "BLUE", "next": last}, last]))
    assert [column.kind for column in found.columns] == [ColumnKind.TYPED, ColumnKind.TYPED, ColumnKind.DOCUMENT]
    assert table.to_pylist() == [{"a": "RED", "b": "BLUE", "next": '{"a":"BLUE","b":"BLUE","next":null}'}, last]


def test_values_that_are_no_records(tmp_path):
    assert rows_in(avro_file(tmp_path / "a.avro", "string", ["a", "b"])) == [{"value": "a"}, {"value": "b"}]


@pytest.mark.parametrize("codec", ["null", "deflate", "bzip2", "xz"])
def test_codecs(tmp_path, codec):
    rows = [{"id": number} for number in range(500)]
    assert rows_in(avro_file(tmp_path / "a.avro", fields(id="long"), rows, codec=codec, sync_interval=300)) == rows


@pytest.mark.parametrize("codec", ["snappy", "zstandard"])
def test_codecs_as_avros_java_library_writes_them(codec):
    rows = rows_in(ROOT / f"tests/fixtures/java-{codec}.avro")
    assert rows == [{"id": number, "name": f"name {number}"} for number in range(200)]


@pytest.mark.parametrize("split_bytes", [7, 16, 100, 1000])
def test_each_block_belongs_to_one_split(tmp_path, monkeypatch, split_bytes):
    monkeypatch.setattr(avro, "SPLIT_BYTES", split_bytes)
    monkeypatch.setattr(avro, "group_into_splits", lambda ranges, _: ([own] for own in ranges))
    path = avro_file(tmp_path / "a.avro", fields(id="long"), [{"id": n} for n in range(600)], sync_interval=60)
    with open_source(AvroSource(path=path), no_connections) as reading:
        assert len(reading.splits) > 1
        assert table_of(reading)["id"].to_pylist() == list(range(600))
        places = [
            split.location(row) for split in reading.splits for batch in split.read() for row in range(len(batch))
        ]
    assert places == [f"{path}, record {number}" for number in range(1, 601)]


def test_files_whose_schema_grew_in_partition_folders(tmp_path):
    avro_file(tmp_path / "day=1/a.avro", fields(id="int"), [{"id": 1}])
    avro_file(tmp_path / "day=2/a.avro", fields(note="string", id="long"), [{"id": 2**40, "note": "x"}])
    avro_file(tmp_path / "day=2/b.avro", fields(id="int"), [])
    assert rows_in(tmp_path) == [{"id": 1, "note": None, "day": "1"}, {"id": 2**40, "note": "x", "day": "2"}]


def test_among_small_files_the_damaged_one_is_named(tmp_path):
    for name, text in {"a": b"x", "b": b"\xff", "c": b"x"}.items():
        raw_file(tmp_path / f"{name}.avro", fields(v="string"), (1, sized(text)))
    with pytest.raises(DataError, match=r"b\.avro: the file is damaged: the field 'v'"):
        rows_in(tmp_path)


def test_a_file_that_is_replaced_after_planning_is_not_taken_for_empty(tmp_path):
    path = avro_file(tmp_path / "a.avro", fields(id="long"), [{"id": 1}])
    with open_source(AvroSource(path=path), no_connections) as reading:
        avro_file(path, fields(id="long"), [{"id": 1}])
        with pytest.raises(TransientError, match="changed while it was being read"):
            table_of(reading)


def test_a_file_cut_anywhere_but_between_blocks_is_refused(tmp_path):
    path = avro_file(tmp_path / "a.avro", fields(id="long"), [{"id": n} for n in range(30)], sync_interval=10)
    data = path.read_bytes()
    for size in range(len(data)):
        if not data[:size].endswith(data[-16:]):
            path.write_bytes(data[:size])
            with pytest.raises(DataError, match=r"a\.avro: (the file is cut off|this is not an Avro)"):
                rows_in(path)


@pytest.mark.parametrize(
    ("avro_type", "block"),
    [
        ("long", (2, long(1))),
        ("long", (1, long(1) * 2)),
        ("long", (0, long(1))),
        ("long", (2**62, long(1))),
        ("long", (1, b"\xff" * 9 + b"\2")),
        ("int", (1, long(2**31))),
        ("boolean", (1, b"\2")),
        ("string", (1, sized(b"\xff"))),
        ("string", (1, long(-1))),
        ("bytes", (1, long(2**62))),
        (["null", "int"], (1, long(2))),
        ({"type": "enum", "name": "E", "symbols": ["A"]}, (1, long(1))),
        ({"type": "array", "items": "long"}, (1, long(2**40) + b"\0")),
        ({"type": "array", "items": "null"}, (1, long(2**40) + b"\0")),
        ({"type": "array", "items": "float"}, (1, long(-(2**63)) + b"\0\0")),
        ({"type": "string", "sqlType": "JSON"}, (1, sized(b"secret"))),
        (logical("string", "uuid"), (1, sized(b"secret"))),
        (logical("bytes", "decimal", precision=2), (1, sized(bytes(2000)))),
        (logical("bytes", "decimal", precision=2), (1, sized(b"\x64"))),
        (logical("bytes", "decimal", precision=38), (1, sized(b"\1" + bytes(16)))),
        (logical("bytes", "decimal", precision=38), (1, sized(b"\0" + b"\xff" * 16))),
    ],
)
@pytest.mark.parametrize("blocks", [1, 30])
def test_bytes_that_contradict_the_schema(tmp_path, avro_type, block, blocks):
    with pytest.raises(DataError, match=r"a\.avro: the file is damaged") as raised:
        rows_in(raw_file(tmp_path / "a.avro", fields(v=avro_type), *[block] * blocks))
    assert "secret" not in str(raised.value)


def test_a_changed_byte_gives_rows_or_a_clear_error(tmp_path):
    schema = fields(a=["null", "string", "double"], b={"type": "map", "values": {"type": "array", "items": "long"}})
    rows = [{"a": [None, "text", 1.5][n % 3], "b": {"k": list(range(n % 4))}} for n in range(90)]
    data = avro_file(path := tmp_path / "a.avro", schema, rows, sync_interval=20).read_bytes()
    chance, refused = random.Random(1), 0
    for _ in range(200):
        place = chance.randrange(len(data))
        path.write_bytes(data[:place] + chance.randbytes(1) + data[place + 1 :])
        try:
            assert len(rows_in(path)) == 90
        except DataError:
            refused += 1
    assert refused > 100
