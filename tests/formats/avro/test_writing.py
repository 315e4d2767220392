"""What the Avro sink writes, as fastavro reads it."""

import datetime as dt
import json
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.formats.avro.inference import legal_names
from airflow_provider_megadiff.spec.access import no_connections
from airflow_provider_megadiff.spec.sinks import AvroSink
from airflow_provider_megadiff.stores.dataset import avro
from airflow_provider_megadiff.stores.dataset.writer import DatasetWriter
from airflow_provider_megadiff.values.bad_rows import BadRows
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema
from tests.support.avro import by_fastavro, canonical_text, fields, schemas_and_values
from tests.support.datasets import read, texts, write

DOCUMENT = Schema((Column.document("v"),))


def written(folder, *batches, schema=None, **settings):
    write(AvroSink(path=folder, **settings), *batches, schema=schema)
    return by_fastavro(folder)


def documents(*values):
    return {"v": pa.array([None if value is None else canonical_text(value) for value in values], pa.string())}


@given(schemas_and_values())
def test_any_given_schema_from_documents_and_from_its_own_types(tmp_path, case):
    avro_type, values = case
    expected = documents(*values)["v"].to_pylist()
    schema, batch = DOCUMENT, documents(*values)
    for _ in range(2):
        header, rows = written(tmp_path, batch, schema=schema, avro_schema=fields(v=avro_type))
        assert header == fields(v=avro_type)
        assert documents(*(row["v"] for row in rows))["v"].to_pylist() == expected
        schema, table = read(tmp_path)
        assert texts(schema, table) == {"v": expected}
        (batch,) = table.to_batches()


def test_standard_logical_types(tmp_path):
    moment = dt.datetime(1969, 12, 31, 1, 2, 3, 4000)
    cases = {
        "date": (moment.date(), pa.date32()),
        "time-millis": (dt.time(1, 2, 3), pa.time32("s")),
        "time-micros": (moment.time(), pa.time64("us")),
        "timestamp-millis": (moment.replace(tzinfo=dt.UTC), pa.timestamp("ms", "Asia/Tokyo")),
        "local-timestamp-micros": (moment, pa.timestamp("us")),
        "uuid": (uuid.UUID(int=2**127 + 10), pa.uuid()),
        "decimal": (2**64 - 1, pa.uint64()),
    }
    columns = {name: pa.array([getattr(value, "bytes", value), None], to) for name, (value, to) in cases.items()}
    header, rows = written(tmp_path, columns)
    assert [field["type"][1]["logicalType"] for field in header["fields"]] == list(cases)
    assert [list(row.values()) for row in rows] == [[value for value, _ in cases.values()], [None] * len(cases)]


@pytest.mark.parametrize("to", [pa.int64(), pa.decimal128(18, 0), pa.decimal128(38, 0), pa.decimal256(76, 0)])
def test_numbers_at_every_boundary_of_size(tmp_path, to):
    limit = 2**63 if to == pa.int64() else 10**to.precision - 1
    numbers = [
        n for bits in range(253) for n in (2**bits - 1, 2**bits, -(2**bits), -1 - 2**bits) if -limit <= n < limit
    ]
    assert [row["v"] for row in written(tmp_path, {"v": pa.array(numbers, to)})[1]] == numbers
    assert read(tmp_path)[1]["v"].to_pylist() == numbers


@pytest.mark.parametrize("size", [2, 20])
def test_decimals_of_a_fixed_size(tmp_path, size):
    to = {"type": "fixed", "name": "F", "size": size, "logicalType": "decimal", "precision": 4, "scale": 2}
    rows = written(tmp_path, {"v": ["-99.99", "1.5"]}, avro_schema=fields(v=to))[1]
    assert rows == [{"v": Decimal("-99.99")}, {"v": Decimal("1.5")}]


@pytest.mark.parametrize("codec", ["deflate", "snappy", "zstandard"])
def test_codecs(tmp_path, codec):
    batch = pa.record_batch({"id": range(20_000), "text": ["the same again"] * 20_000})
    assert read(write(AvroSink(path=tmp_path, codec=codec), batch))[1] == pa.table(batch)
    assert next(tmp_path.glob("*.avro")).stat().st_size < batch.nbytes / 3
    assert by_fastavro(tmp_path)[1] == batch.to_pylist()


def test_the_codec_null_as_yaml_reads_it():
    assert AvroSink(path="out", codec=None).codec == "null"


def test_illegal_names_are_renamed_and_even_a_lone_part_restores_them(tmp_path):
    row = {"a b": 1, "a_b": 2, "A-B": 3, "1st": 4, "größe": 5, "": 6, "string": {"x.y": 7, "string": {"z": b"ab"}}}
    _, rows = written(tmp_path, pa.RecordBatch.from_pylist([row]))
    inner = {"x_y": 7, "string": {"z": b"ab"}}
    assert rows == [{"a_b_2": 1, "a_b": 2, "A_B_3": 3, "_1st": 4, "gro_e": 5, "_": 6, "string": inner}]
    assert read(tmp_path)[1].to_pylist() == read(next(tmp_path.glob("*.avro")))[1].to_pylist() == [row]


@given(st.sets(st.text("aA_2 é名", max_size=4), max_size=12))
def test_legal_names_never_collide(names):
    new = set(legal_names(names).values())
    assert len(new) == len(names)
    assert all(name.isidentifier() and name.isascii() for name in new)


TAGGED = Schema(
    (Column("order", pa.struct({"id": pa.int64()})), Column("at", pa.timestamp("us", "UTC"))),
    primary_key=(("order", "id"),),
    delta=(("at",),),
)


def test_keys_and_deltas_are_marked_and_read_back(tmp_path):
    order, at = written(tmp_path, schema=TAGGED)[0]["fields"]
    assert order["attributes_json"] == '{"delta":false,"pk":false,"type":"RECORD"}'
    assert order["type"][1]["fields"][0]["attributes_json"] == '{"delta":false,"pk":true,"type":"NUMBER"}'
    assert at["attributes_json"] == '{"delta":true,"pk":false,"type":"TIMESTAMP"}'
    assert read(next(tmp_path.glob("*.avro")))[0] == TAGGED


def test_a_key_is_marked_wholly_or_not_at_all(tmp_path):
    columns = (Column("id", pa.int64()), Column("more", pa.map_(pa.string(), pa.int64())))
    written(tmp_path, schema=Schema(columns, primary_key=(("id",), ("more", "line"))))
    assert read(next(tmp_path.glob("*.avro")))[0].primary_key == ()


def test_marks_can_be_left_out(tmp_path):
    assert '\\"pk\\":true' not in json.dumps(written(tmp_path, schema=TAGGED, marks=["delta"])[0])
    assert "attributes_json" not in json.dumps(written(tmp_path, schema=TAGGED, marks=[])[0])
    assert read(tmp_path)[0] == TAGGED


def test_a_schema_without_fields_names_the_record_in_gobblins_manner(tmp_path):
    top = {"type": "record", "name": "item", "namespace": "demo", "doc": "", "source.type": "record"}
    long = {"type": "long", "source.type": "long"}
    field = {"name": "id", "type": ["null", long], "default": None, "doc": "", "source.type": "long"}
    assert written(tmp_path, {"id": [1]}, avro_schema=top) == (top | {"fields": [field]}, [{"id": 1}])


def test_an_avsc_file_orders_and_types_the_columns(tmp_path):
    (avsc := tmp_path / "row.avsc").write_text(
        json.dumps(fields(note=["null", "string"], unit_price="double", id="int"))
    )
    schema = Schema((Column.untyped("ID"), Column("unit price", pa.int64(), protected=((),))), primary_key=(("ID",),))
    _, rows = written(tmp_path / "out", {"ID": ["7"], "unit price": [2]}, schema=schema, avro_schema=avsc)
    assert rows == [{"note": None, "unit_price": 2.0, "id": 7}]
    assert read(next(tmp_path.glob("out/*.avro")))[0].primary_key == (("id",),)
    price = Column("unit price", pa.float64(), nullable=False, protected=((),))
    columns = (Column("note", pa.string()), price, Column("ID", pa.int32(), ColumnKind.TYPED, nullable=False))
    assert read(tmp_path / "out")[0] == Schema(columns, primary_key=(("ID",),))


def test_a_recursive_schema(tmp_path):
    tree = fields(v={"type": "array", "items": "Row"})
    value = [{"v": []}, {"v": [{"v": []}]}]
    assert written(tmp_path, documents(value, []), schema=DOCUMENT, avro_schema=tree)[1] == [{"v": value}, {"v": []}]
    assert read(tmp_path)[1]["v"].to_pylist() == [canonical_text(value), "[]"]


def test_a_row_that_could_not_be_read_again_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(avro, "MAX_RECORD_BYTES", 100)
    with pytest.raises(DataError, match=r"cannot hold row 2, .* larger than the limit"):
        written(tmp_path, {"v": ["", "x" * 100]})


def test_a_union_takes_the_branch_that_holds_the_value_exactly(tmp_path):
    values = ["5", 5, 0.5, 2**53 + 1, "false", False, None]
    union = ["double", "long", "boolean", "string", "null"]
    rows = written(tmp_path, documents(*values), schema=DOCUMENT, avro_schema=fields(v=union))[1]
    assert [repr(row["v"]) for row in rows] == list(map(repr, ["5", 5.0, 0.5, 2**53 + 1, "false", False, None]))


@pytest.mark.parametrize(
    ("avro_type", "good", "bad"),
    [
        ("int", 1, 2**31),
        ("long", 1, 1.5),
        ("long", 1, None),
        (["null", "long"], None, "secret"),
        ("double", 0.1, 2**53 + 1),
        ("boolean", True, "secret"),
        ("string", "a", ["secret"]),
        ("null", None, 0),
        (["int", "boolean"], 1, "secret"),
        (["null", {"type": "enum", "name": "E", "symbols": ["A"]}], "A", "secret"),
        ({"type": "fixed", "name": "F", "size": 2}, b"ab", b"abc"),
        ({"type": "bytes", "logicalType": "decimal", "precision": 3, "scale": 1}, 1.5, 1.55),
        ({"type": "long", "logicalType": "timestamp-millis"}, "2024-01-01", "2024-01-01T00:00:00.0001Z"),
        (["null", {"type": "array", "items": "int"}], [1], [1, None]),
        ({"type": "map", "values": "int"}, {}, {"secret": {}}),
        (fields(a="int") | {"name": "R"}, {"a": 1}, {}),
        (fields(a="int") | {"name": "R"}, {"a": 1}, {"a": 1, "secret": 2}),
    ],
)
def test_a_value_that_the_schema_cannot_hold_is_refused(tmp_path, avro_type, good, bad):
    sink, batch = AvroSink(path=tmp_path, avro_schema=fields(v=avro_type)), documents(good, bad, good)
    with pytest.raises(DataError, match="cannot hold row 2, counting from input, line 1: field 'v'") as raised:
        write(sink, batch, schema=DOCUMENT)
    assert "secret" not in str(raised.value)
    with pytest.raises(BadRows) as refused:
        DatasetWriter(sink, no_connections).prepare(DOCUMENT).check(pa.record_batch(batch))
    assert refused.value.rows.tolist() == [False, True, False]
    assert not list(tmp_path.iterdir())


def test_a_time_beyond_the_format_is_refused(tmp_path):
    with pytest.raises(DataError, match="field 'v': a value is beyond"):
        written(tmp_path, {"v": pa.array([2**62], pa.timestamp("s"))})


@pytest.mark.parametrize(
    ("avro_schema", "cause"),
    [
        ({"type": "array", "items": "int"}, "it must be a record"),
        (fields(ib="int"), "no field for the column 'id'"),
        (fields(id="int", other="int"), "it requires 'other'"),
        (fields(id="integer"), "the type 'integer' is not defined"),
        (fields(id="int", **{"a b": "null"}), "forbids the name 'a b'. Write 'a_b'"),
        ({"type": "record", "name": "my-table"}, "forbids the name 'my-table'"),
        (fields(id={"type": "enum", "name": "E", "symbols": ["a b"]}), "symbol"),
        (fields(id={"type": "fixed", "name": "D", "size": 12, "logicalType": "duration"}), "cannot be written"),
        (__file__, "is not valid JSON"),
        (fields(v="long") | {"made": dt.date(2020, 1, 1)}, "a value that JSON lacks"),
        (fields(v=["long", {"type": "long", "logicalType": "timestamp-millis"}]), "one type twice"),
        (fields(v=["null", ["long", "string"]]), "a union that holds a union"),
    ],
)
def test_schemas_that_cannot_be_used(tmp_path, avro_schema, cause):
    with pytest.raises(JobError, match=cause):
        written(tmp_path, {"id": [1]}, avro_schema=avro_schema)
