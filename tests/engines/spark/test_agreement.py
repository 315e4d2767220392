"""The same job gives the same summary and the same rows on both engines."""

import json
from collections import Counter
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, given, settings, strategies as st

from airflow_provider_megadiff import compact, compare, ingest
from airflow_provider_megadiff.crypto.keyring import keygen
from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.values.json.from_arrow import render
from tests.support import dil, increments, megasparkdiff, strategies
from tests.support.datasets import read
from tests.support.dynamodb import create_table
from tests.support.jdbc import through_driver
from tests.support.postgres import load_hard_documents, postgres_server
from tests.support.summaries import without_times

# Each example is several Spark jobs, so there are few, and they are large.
few = settings(max_examples=4, phases=[Phase.generate])


def row_counts(table):
    columns = [[text for chunk in column.chunks for text in render(chunk).to_pylist()] for column in table.columns]
    return Counter(zip(*columns, strict=True))


def found_by(engine, left, right, **job):
    with compare(left, right, engine=engine, **job) as result:
        tables = [getattr(result, name).to_arrow() for name in ("left_only", "right_only", "changes", "side_by_side")]
        return without_times(result.summary), [(table.schema, row_counts(table)) for table in tables]


def agreed(engine, left, right, **job):
    found = found_by(engine, left, right, **job)
    assert found == found_by("embedded", left, right, **job)
    return found[0]


def in_splits(table):
    return pa.Table.from_batches(table.to_batches(max(1, table.num_rows // 3)), table.schema)


@st.composite
def typed_sides(draw):
    types = draw(st.lists(strategies.arrow_types, min_size=2, max_size=5))
    schema = pa.schema([("id", pa.int8()), *((f"c{index}", kind) for index, kind in enumerate(types))])
    row = {"id": st.none() | st.integers(0, 12)} | {
        field.name: strategies.values_of(field.type) for field in list(schema)[1:]
    }
    both, left, right = (draw(st.lists(st.fixed_dictionaries(row), min_size=6, max_size=15)) for _ in range(3))
    return [in_splits(pa.Table.from_pylist(rows, schema)) for rows in (both + left + both, right + both)]


@pytest.mark.parametrize("keys", [["id"], []])
@few
@given(sides=typed_sides())
def test_random_tables(engine, keys, sides):
    assert agreed(engine, *sides, keys=keys)["equal"] >= 6


@few
@given(st.lists(st.tuples(st.integers(0, 20), strategies.json_texts), min_size=30, max_size=40))
def test_random_documents(engine, tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("documents")
    for name, some in (("left", rows[:25]), ("right", rows[10:])):
        lines = [f'{{"id": {key}, "f{key % 3}": {text}}}'.replace("\n", " ") for key, text in some]
        (folder / f"{name}.jsonl").write_text("\n".join(lines), "utf-8")
    assert agreed(engine, folder / "left.jsonl", folder / "right.jsonl", keys=["id"])["equal"] >= 15


def every_type():
    """In each column, the first two values differ by as little as the type allows."""
    times = [pa.timestamp(unit, zone) for unit in ("s", "ms", "us", "ns") for zone in (None, "Asia/Tokyo")]
    counts = [*times, pa.date32(), pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns"), pa.duration("ns")]
    integers = [pa.type_for_alias(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
    cases = [(kind, [101, 102]) for kind in (*counts, *integers)] + [
        (pa.null(), [None, None]),
        (pa.bool_(), [True, False]),
        (pa.uint64(), [2**64 - 1, 2**64 - 2]),
        (pa.date64(), [0, 86_400_000]),
        (pa.float16(), [1.0, 1.001]),
        (pa.float32(), [float("nan"), float("inf")]),
        (pa.float64(), [-0.0, 5e-324]),
        (pa.decimal32(5, 2), [Decimal("1.01"), Decimal("1.02")]),
        (pa.decimal128(38, 38), [Decimal("1e-38"), Decimal("2e-38")]),
        (pa.decimal256(76, 0), [10**75, 10**75 + 1]),
        *((kind, ["a", "a "]) for kind in (pa.string(), pa.large_string(), pa.string_view())),
        *((kind, [b"a", b"b"]) for kind in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(1))),
        (pa.uuid(), [bytes(16), b"\1" * 16]),
        (pa.json_(), ["1", '"1"']),
        (pa.month_day_nano_interval(), [(1, 0, 0), (0, 30, 0)]),
        (pa.dictionary(pa.int8(), pa.string()), ["a", "b"]),
        (pa.run_end_encoded(pa.int32(), pa.string()), ["a", "b"]),
        *((kind(pa.uint64()), [[], [None]]) for kind in (pa.list_, pa.large_list, pa.list_view)),
        (pa.list_(pa.int8(), 1), [[1], [2]]),
        (pa.struct({"a": pa.timestamp("ns"), "A": pa.int8()}), [{"a": 1}, {"a": 2}]),
        (pa.map_(pa.string(), pa.time64("ns")), [[("a", 1)], [("a", 2)]]),
    ]
    return {f"{index} {kind}": (kind, values) for index, (kind, values) in enumerate(cases)}


def table_of_every_type(*picks):
    columns = {
        name: pa.array([[*values, None][pick] for pick in picks], kind) for name, (kind, values) in every_type().items()
    }
    mixed = pa.UnionArray.from_sparse(
        pa.array([pick % 2 for pick in picks], pa.int8()), [pa.array(picks), pa.array(map(str, picks))]
    )
    return pa.table({"id": range(len(picks)), **columns, "union": mixed})


@pytest.mark.parametrize("keys", [["id"], []])
def test_every_arrow_type(engine, keys):
    left, right = table_of_every_type(0, 1, 2, 0), table_of_every_type(0, 1, 2, 1)
    summary = agreed(engine, in_splits(left), right, keys=keys)
    assert (summary["equal"], summary["changed"], summary["left_only"]) == ((3, 1, 0) if keys else (3, 0, 1))
    if keys:
        assert len([name for name, rows in summary["column_changes"].items() if rows]) == left.num_columns - 2


def test_the_hard_documents_against_postgresql_and_its_jdbc_driver(engine):
    with postgres_server() as url:
        left, right, differing = load_hard_documents(url)
        agreed(engine, left, right, keys=["id"])
        assert compare(right, through_driver(url) | {"table": "flat"}, engine=engine).matches
        with compare(left, right, keys=["id"], engine=engine) as result:
            assert {int(key) for key in result.side_by_side.to_arrow()["id"].to_pylist()} == differing


def test_dynamodb_segments_are_read_by_executors(engine, moto, name, tmp_path):
    items = [{"id": n, "tags": {"b", "a"}, "size": n} for n in range(40)]
    rows = [{"id": n, "tags": ["b", "a"], "size": n + (n == 7)} for n in range(41)]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    table = create_table(moto, name, items) | {"segments": 3}
    summary = agreed(engine, table, tmp_path / "rows.json", keys=["id"])
    assert (summary["equal"], summary["changed"], summary["right_only"]) == (39, 1, 1)


def test_one_hot_key_past_the_memory_limit(engine):
    left, right = (pa.table({"id": [1] * 400_000, "note": ["x" * 30] * 399_999 + [last]}) for last in "ab")
    summary = agreed(engine, left, right, keys=["id"], memory_limit="16MB")
    assert (summary["equal"], summary["changed"]) == (399_999, 1)


@pytest.mark.parametrize("case", megasparkdiff.cases()[::9])
def test_a_sample_of_megasparkdiffs_cases(engine, case, tmp_path):
    megasparkdiff.check_case(case, tmp_path, engine=engine)


@pytest.mark.parametrize("case", dil.cases()[::6])
def test_a_sample_of_dils_cases(engine, case, tmp_path):
    dil.check_case(case, tmp_path, engine=engine)


@few
@given(increments.increments, increments.tags)
def test_compaction_agrees_with_the_model(engine, tmp_path_factory, inputs, tags):
    folder = tmp_path_factory.mktemp("compact")
    result = compact(sources=increments.datasets(folder, inputs, *tags), sink=folder / "out", engine=engine)
    assert increments.row_texts(result.dataset) == increments.model(inputs, *tags)


def test_ingest_compact_and_compare_through_spark_connect(connect, tmp_path):
    engine = connect
    keygen(tmp_path / "keys.json")
    keyring = {"path": tmp_path / "keys.json"}
    rows = [{"id": n % 50, "at": n, "email": f"{n}@example.org", "more": {"n": [n]}} for n in range(100)]
    for name, some in (("all", [*rows, {"id": "bad", "at": 0}]), ("latest", rows[50:])):
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, some)))
    steps = [
        {"type": "cast", "columns": {"id": "long"}},
        {"type": "tag", "primary_key": "id", "delta": "at"},
        {"type": "encrypt", "fields": ["email"], "keyring": keyring},
    ]
    sinks = {
        "sink": {"type": "avro", "path": tmp_path / "in"},
        "quarantine": {"type": "jsonl", "path": tmp_path / "bad"},
    }
    ingested = ingest(source=tmp_path / "all.jsonl", steps=steps, engine=engine, **sinks)
    assert (ingested.rows_written, ingested.rows_rejected, len(read(ingested.quarantine)[1])) == (100, 1, 1)
    compacted = compact(sources=ingested.dataset, sink=tmp_path / "out", engine=engine)
    summary = agreed(engine, tmp_path / "latest.jsonl", compacted.dataset, keyring=keyring)
    assert (summary["verdict"], summary["equal"]) == ("match", 50)
    query = {"type": "spark_sql", "query": "SELECT id FROM range(50)"}
    assert compare(query, compacted.dataset, fields=["id"], engine=engine).matches


def test_bad_data_gives_the_same_message(engine, tmp_path):
    (tmp_path / "rows.csv").write_text("id,size\n1,2\n2,large\n")
    (tmp_path / "rows.jsonl").write_text('{"id": 1}\n{"id": }\n')
    pq.write_table(pa.table({"id": [1]}), tmp_path / "rows.parquet")
    cast, sink = {"type": "cast", "columns": {"size": "int"}}, {"type": "parquet", "path": tmp_path / "out"}
    jobs = {
        "line 3": lambda engine: ingest(source=tmp_path / "rows.csv", steps=[cast], sink=sink, engine=engine),
        "line 2": lambda engine: compare(tmp_path / "rows.parquet", tmp_path / "rows.jsonl", engine=engine),
    }
    for place, job in jobs.items():
        messages = set()
        for name in ("embedded", engine):
            with pytest.raises(DataError, match=place) as raised:
                job(name)
            messages.add(str(raised.value))
        assert len(messages) == 1
