"""Whatever goes into a dataset comes out again, with all that is known about it."""

import json
import pickle
import tempfile
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.spec.access import no_connections
from airflow_provider_megadiff.spec.sinks import AvroSink, JsonlSink, ParquetSink
from airflow_provider_megadiff.stores.dataset import parts
from airflow_provider_megadiff.stores.dataset.writer import DatasetWriter
from airflow_provider_megadiff.stores.registry import open_source
from airflow_provider_megadiff.stores.sink import Draft
from airflow_provider_megadiff.values.json import canonical, documents
from airflow_provider_megadiff.values.paths import Wildcard
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Encryption, Schema
from airflow_provider_megadiff.values.tables import batch_of, schema_of
from tests.support.datasets import read, table_of, texts, write
from tests.support.strategies import arrays_of, arrow_types, json_texts

pytestmark = pytest.mark.parametrize("kind", [AvroSink, ParquetSink, JsonlSink], ids=["avro", "parquet", "jsonl"])


def assert_round_trip(kind, *batches, schema=None):
    schema = schema or schema_of(batches[0].schema, "input")
    with tempfile.TemporaryDirectory() as folder:
        found, table = read(write(kind(path=folder), *batches, schema=schema))
    assert found == schema
    assert texts(found, table) == texts(schema, pa.Table.from_batches(batches))


@given(arrow_types.filter(lambda found: "timestamp[s]" not in str(found)).flatmap(arrays_of))
def test_typed_columns(kind, values):
    assert_round_trip(kind, pa.record_batch({"v": values}))


@settings(max_examples=40)
@given(st.lists(st.lists(json_texts, min_size=1, max_size=2), min_size=1, max_size=2))
def test_document_columns(kind, splits):
    columns = [documents.nulls_as_absent(canonical.canonicalise(pa.array(split))) for split in splits]
    assert_round_trip(kind, *(pa.record_batch({"v": v}) for v in columns), schema=Schema((Column.document("v"),)))


def test_rare_types(kind):
    columns = {
        "uuid": pa.array([uuid.UUID(int=2**127 + 5).bytes, None], pa.uuid()),
        "null": pa.nulls(2),
        "fixed": pa.array([b"ab", None], pa.binary(2)),
        "no bytes": pa.array([b"", None], pa.binary(0)),
        "no fields": pa.array([{}, None], pa.struct([])),
        "nulls": pa.array([[None, None], []], pa.list_(pa.null())),
        "seconds": pa.array([-1, 2**40], pa.timestamp("s", "Europe/Berlin")),
        "hundreds": pa.array([Decimal("1200"), None], pa.decimal128(5, -2)),
        "tiny": pa.array(["0.00012", "0"]).cast(pa.decimal128(2, 5)),
        "number keys": pa.array([[(1, "a"), (20, None)], []], pa.map_(pa.int32(), pa.string())),
        "unsigned": pa.array([2**32 - 1, 0], pa.uint32()),
        "infinity": pa.array([2**63 - 1, 1 - 2**63], pa.timestamp("us", "UTC")),
    }
    assert_round_trip(kind, pa.record_batch(columns))


def test_the_deepest_column(kind):
    value, data_type = 1, pa.int8()
    for _ in range(100):
        value, data_type = [value], pa.list_(data_type)
    assert_round_trip(kind, pa.record_batch({"v": pa.array([value], data_type)}))


def test_names_kinds_and_tags(kind):
    sealed = Encryption(("phone",), "aes_gcm", pa.decimal128(9, 2), ColumnKind.TYPED)
    schema = Schema(
        (
            Column("a b", pa.int64(), nullable=False, original_name="a\tb"),
            Column("a_b", pa.string(), ColumnKind.UNTYPED, protected=((),)),
            Column("1st é", pa.string(), ColumnKind.DOCUMENT, sets=(("x.y", Wildcard.ITEM), ()), encrypted=(sealed,)),
            Column("", pa.timestamp("us", "UTC")),
        ),
        primary_key=(("1st é", "phone"), ("a b",)),
        delta=(("",),),
        discovered=True,
    )
    assert_round_trip(kind, pa.record_batch([[1], ["007"], ['{"phone":"md1:"}'], [5]], schema.arrow), schema=schema)


def test_zero_rows_are_one_part_with_the_schema(kind, tmp_path):
    schema = Schema((Column("id", pa.int8()), Column.document("doc")))
    found, table = read(write(kind(path=tmp_path), schema=schema))
    assert (found, table.num_rows) == (schema, 0)
    assert len(list(tmp_path.glob("part-*"))) == 1


def test_rows_without_columns_are_counted(kind, tmp_path):
    assert read(write(kind(path=tmp_path), batch_of({}, 3), schema=Schema(())))[1].num_rows == 3


def test_large_splits_become_several_parts_in_order(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 1000)
    batch = pa.record_batch({"id": pa.array(range(210_000))})
    with DatasetWriter(kind(path=tmp_path), no_connections) as writer:
        elsewhere = pickle.loads(pickle.dumps(writer.prepare(schema_of(batch.schema, "input"))))
        writer.commit(Draft(elsewhere, elsewhere.write(pa.table(batch).to_batches(70_000))))
    with open_source(writer.sink.dataset, no_connections) as reading:
        assert table_of(pickle.loads(pickle.dumps(reading))) == pa.table(batch)
    listed = json.loads((tmp_path / "_manifest.json").read_text())["parts"]
    assert [part["rows"] for part in listed] == [70_000] * 3
    assert [part["name"] for part in listed] == sorted(file.name for file in tmp_path.glob("part-*"))


def test_a_null_in_a_required_column_is_refused(kind, tmp_path):
    schema = Schema((Column("id", pa.int64(), nullable=False),))
    with pytest.raises(
        DataError, match="cannot hold row 2, counting from input, line 1: field 'id': the value is null"
    ):
        write(kind(path=tmp_path / "out"), {"id": [1, None]}, schema=schema)
    assert not list(tmp_path.iterdir())
