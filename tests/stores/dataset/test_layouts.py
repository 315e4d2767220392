"""Documents are stored in types that other tools read naturally, and come back as the same text."""

import json
from functools import reduce

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings, strategies as st

from airflow_provider_megadiff.spec.sinks import AvroSink, JsonlSink, ParquetSink
from airflow_provider_megadiff.values.inference import MAX_FIELDS, InferredType
from airflow_provider_megadiff.values.json import reference
from airflow_provider_megadiff.values.schema import Column, Schema
from tests.support.avro import by_fastavro
from tests.support.datasets import read, write

TEXT, LONG, STRING = pa.json_(), pa.int64(), pa.string()


def assert_lossless(texts):
    """Whether the rows come together or one by one. Gives the type."""
    column = pa.array(texts, STRING)
    layout = InferredType.of(column).to_shredding()
    assert (
        reduce(InferredType.merge, (InferredType.of(column[row : row + 1]) for row in range(len(texts)))).to_shredding()
        == layout
    )
    assert layout.unshred(layout.shred(column)) == column
    return layout.type


@pytest.mark.parametrize(
    ("texts", "stored"),
    [
        ([None], STRING),
        (["1", str(2**63 - 1), None], LONG),
        (["1", "0.1", "NaN"], pa.float64()),
        (["0.5", str(2**53 + 1)], pa.decimal128(38, 1)),
        (["1", str(2**63)], pa.float64()),
        (["1", str(2**64 + 1)], pa.decimal128(38, 0)),
        (["0.12345678901234567891"], pa.decimal128(38, 20)),
        (["1" * 39], TEXT),
        (["1e400"], TEXT),
        (["1", '"1"'], TEXT),
        (['"\\uD800"'], TEXT),
        (['"2024-05-01"', '"a\\nb"'], STRING),
        (["[]", "[true,null]"], pa.list_(pa.bool_())),
        (['[1,"a"]'], pa.list_(TEXT)),
        (['{"a":1}', '{"b":null}', "{}"], pa.struct({"a": LONG, "b": TEXT})),
        (['{"a":1}', '{"a":null}'], pa.struct({"a": LONG})),
        (['{"a":1}', '{"2024-05-01":null}'], pa.map_(STRING, LONG)),
        ([json.dumps({f"k{n}": n}, separators=",:") for n in range(MAX_FIELDS + 1)], pa.map_(STRING, LONG)),
        (["[" * 50 + "]" * 50], reduce(lambda item, _: pa.list_(item), range(12), TEXT)),
    ],
)
def test_the_narrowest_lossless_type(texts, stored):
    assert assert_lossless(texts) == stored


def _nested(values):
    lists = values.map(lambda item: st.lists(item, max_size=3))
    return lists | values.map(lambda item: st.dictionaries(st.sampled_from("abc1"), st.none() | item))


_LEAVES = [st.integers(), st.floats(), st.text("a\\", max_size=2), st.booleans(), st.integers(0, 1) | st.just("")]
_SIMILAR = st.recursive(st.sampled_from(_LEAVES), _nested, max_leaves=3).flatmap(
    lambda values: st.lists(values, min_size=1, max_size=4)
)


@settings(max_examples=50)
@given(_SIMILAR)
def test_documents_that_resemble_each_other(values):
    assert_lossless([reference.canonical(json.dumps(value)) for value in values])


def test_other_tools_see_plain_records_typed_from_every_split(tmp_path):
    schema = Schema((Column.document("order"),))
    splits = [{"order": ['{"items":[{"price":1}],"note":"x"}']}, {"order": ['{"items":[{"price":2.5}]}']}]
    for name, kind in {"avro": AvroSink, "parquet": ParquetSink, "jsonl": JsonlSink}.items():
        _, table = read(write(kind(path=tmp_path / name), *splits, schema=schema))
        assert table["order"].to_pylist() == [split["order"][0] for split in splits]
    rows = [{"order": {"items": [{"price": 1}], "note": "x"}}, {"order": {"items": [{"price": 2.5}], "note": None}}]
    assert sorted(by_fastavro(tmp_path / "avro")[1], key=str) == rows
    assert sorted(pq.read_table(tmp_path / "parquet").to_pylist(), key=str) == rows
    assert sorted(file.read_text() for file in (tmp_path / "jsonl").glob("*.jsonl")) == [
        f'{{"order":{split["order"][0]}}}\n' for split in splits
    ]
