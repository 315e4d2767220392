"""Rules that hold alike for every sink that loads a table, and for ingests and compactions."""

import pyarrow as pa
import pytest

from airflow_provider_megadiff import DataError, JobError, compact, ingest
from tests.support.dynamodb import create_table
from tests.support.loading import TAG, VERSIONED

OLD = pa.table({"id": [1], "version": [1], "items": [["a", "b"]]})
DROP_DELTA = {"type": "select", "drop": ["version"]}
EXPLODE = {"type": "explode", "field": "items"}


@pytest.mark.parametrize(
    ("step", "cause"), [(DROP_DELTA, "removed the tagged delta"), (EXPLODE, "supersede each other")]
)
def test_a_merge_refuses_rows_that_lost_a_tag(warehouse, moto, name, step, cause):
    warehouse.run("CREATE TABLE t (id int PRIMARY KEY, version int, items text); INSERT INTO t VALUES (1, 5, 'new')")
    for sink in (warehouse.sink(), create_table(moto, f"lost_tags_{name}", [])):
        with pytest.raises(JobError, match=cause):
            ingest(source=OLD, steps=[VERSIONED, step], sink=sink | {"mode": "merge"})
    assert warehouse.rows() == [(1, 5, "new")]


def test_a_lost_tag_can_be_replaced_or_given_up(warehouse):
    warehouse.load(OLD, VERSIONED, DROP_DELTA, {"type": "tag", "delta": []}, mode="merge")
    assert warehouse.rows() == [(1, ["a", "b"])]
    warehouse.load(OLD, VERSIONED, EXPLODE, {"type": "tag", "primary_key": ["id", "items"]}, table="u", mode="merge")
    assert sorted(warehouse.rows("u")) == [(1, 1, "a"), (1, 1, "b")]


@pytest.fixture(params=["postgres", "delta"])
def number_sink(request, warehouse, tmp_path):
    sink = warehouse.sink() if request.param == "postgres" else {"type": "delta", "path": tmp_path / "lake"}
    ingest(source=pa.table({"id": [1], "price": [0.5]}), sink=sink)
    return sink | {"mode": "replace"}


def test_a_decimal_mark_is_never_guessed(number_sink, tmp_path):
    prices = pa.table({"id": [1, 2], "price": ["1.250", "12,5"]})
    with pytest.raises(DataError, match="thousands separator"):
        ingest(source=prices, sink=number_sink)
    increment = ingest(source=prices, steps=[TAG], sink={"type": "parquet", "path": tmp_path / "day"}).dataset
    with pytest.raises(DataError, match="thousands separator"):
        compact(sources=[increment], sink=number_sink)


def test_a_code_with_leading_zeros_is_no_number(number_sink):
    for row in ({"id": "007", "price": "1"}, {"id": "7", "price": "00.5"}):
        with pytest.raises(DataError, match="cannot hold the value exactly"):
            ingest(source=pa.Table.from_pylist([row]), sink=number_sink)
