"""Sparse documents give the same result whether their rare fields are packed or each has a column."""

import json
import random

import pyarrow as pa
import pytest

from airflow_provider_megadiff import all_strings, compare
from airflow_provider_megadiff.diff.planning import plan
from airflow_provider_megadiff.diff.planning.packs import Pack
from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.jobs.read import read_batches
from airflow_provider_megadiff.report.patterns import list_gatherings
from airflow_provider_megadiff.spec.access import no_connections
from airflow_provider_megadiff.spec.registry import parse_source
from airflow_provider_megadiff.values import sparse
from airflow_provider_megadiff.values.paths import parse_path

FIELDS = [*(f"f{number}" for number in range(70)), 'a "b"', "é", "x.y", "day", sparse.PACKED + "!"]
VALUES = [None, 1, 1.004, 1.5, "", " a", "A", "a", [], [2, 1], [1, 2], {"pin": 1, "n": None}, {"pin": 2}, "2024-01-02"]
RULES = {
    "none": [],
    "text": [
        {"path": "*", "trim": True, "ignore_case": True, "empty_equals_null": True},
        {"path": "f3", "trim": False},
    ],
    "loose": [{"path": "*", "tolerance": 0.01}, {"path": "f1", "unordered": True}],
    "hidden": [
        {"path": "f2", "mask": True},
        {"path": "f4.pin", "mask": True},
        {"path": "f5", "ignore": True},
        {"path": "f6", "as": "string"},
        {"path": "*.n", "null_equals_missing": True},
    ],
}


def write_lines(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return str(path)


def make_sides(seed, *, repeats=1, values=VALUES):
    chance = random.Random(seed)

    def draw():
        return {name: chance.choice(values) for name in chance.sample(FIELDS, chance.randrange(4))}

    def change(row):
        changed = {name: chance.choice(values) for name in row if name != "id" and chance.random() < 0.2}
        return row | changed | (draw() if chance.random() < 0.1 else {})

    left = [{"id": number // repeats} | draw() for number in range(400)]
    return left[5:], [change(row) for row in left[:-7]]


def describe_pair(row):
    """The columns of a row's changes have a fixed order. The members of one map do not."""
    columns = [parse_path(change.path)[0] for change in row.changes]
    return repr((row.key, columns, sorted(map(repr, row.changes)), row.values))


def describe(result):
    """Collect all that a comparison gives, in an order that does not depend on hashes."""
    tables = {name: getattr(result, name).to_arrow() for name in ("left_only", "right_only", "side_by_side", "changes")}
    evidence = result.evidence
    gatherings = list_gatherings(result.summary, evidence)
    return {
        "summary": result.summary.model_dump(exclude={"started_at", "finished_at"}),
        "tables": {name: (table.schema, sorted(map(repr, table.to_pylist()))) for name, table in tables.items()},
        "pairs": sorted(map(describe_pair, evidence.read_pairs(with_values=1000))),
        "only": [sorted(map(repr, evidence.read_only(side))) for side in ("left", "right")],
        "nested": {name: sorted(map(repr, sample.items)) for name, sample in evidence.nested.items() if sample.seen},
        "patterns": [(each.kind, each.patterns) for each in gatherings],
        "examined": [each.examined for each in gatherings],
    }


@pytest.fixture
def compare_both_ways(monkeypatch):
    def run(left, right, **settings):
        packs = []
        encode = Pack.encode
        monkeypatch.setattr(Pack, "encode", lambda *given, **named: packs.append(1) or encode(*given, **named))
        monkeypatch.setattr(plan, "_SAVED_CELLS", 3000)
        with compare(left, right, **settings) as result:
            packed = describe(result)
        assert packs
        for module in (sparse, plan):
            monkeypatch.setattr(module, "MIN_PACKED_COLUMNS", 10**6)
        with compare(left, right, **settings) as result:
            plain = describe(result)
        for name in plain:
            assert packed[name] == plain[name], name
        return packed

    return run


@pytest.mark.parametrize(
    ("rules", "keys", "repeats"),
    [
        *((name, ["id"], 1) for name in RULES),
        *((name, ["id"], 5) for name in ("none", "text", "loose")),
        *((name, [], 1) for name in ("none", "text")),
    ],
)
def test_packed_columns_compare_as_plain_ones(tmp_path, compare_both_ways, rules, keys, repeats):
    left, right = make_sides(f"{rules} {keys} {repeats}", repeats=repeats)
    found = compare_both_ways(
        write_lines(tmp_path / "left.jsonl", left),
        write_lines(tmp_path / "right.jsonl", right),
        keys=keys,
        rules=RULES[rules],
    )
    assert found["summary"]["verdict"] == "differ"
    assert found["summary"]["equal"] > 100


def test_packed_columns_compare_with_a_typed_side(tmp_path, compare_both_ways):
    left, right = make_sides("typed", values=[None, 1, 2, 3])
    types = [pa.int64(), pa.float64(), pa.string(), pa.decimal128(9, 2)]
    columns = {
        name: pa.array([row.get(name) for row in right], pa.int16()).cast(types[index % len(types)])
        for index, name in enumerate(["id", *FIELDS])
    }
    found = compare_both_ways(write_lines(tmp_path / "left.jsonl", left), pa.table(columns), keys="id")
    assert found["summary"]["changed"]


def test_packed_columns_are_renamed_windowed_and_protected(tmp_path, compare_both_ways):
    left, right = make_sides("view")
    left, right = ([row | {"at": f"2024-01-{1 + row['id'] % 9:02}"} for row in rows] for rows in (left, right))
    left.append({"id": 999, "at": "2024-01-03", "f7": {"pin": "secret"}})
    window = {"field": "at", "start": "2024-01-02", "end": "2024-01-08"}
    source = {"type": "json", "window": window, "protect": ["f7.pin"]}
    found = compare_both_ways(
        source | {"path": write_lines(tmp_path / "left.jsonl", left), "rename": {"f1": "f2", "f2": "f1"}},
        source | {"path": write_lines(tmp_path / "right.jsonl", right), "protect": []},
        keys="id",
    )
    assert "secret" not in repr(found)


def test_differences_that_gather_in_a_rare_field_are_found(tmp_path, compare_both_ways):
    left = [{"id": number, FIELDS[number % 70]: 1} for number in range(1000)]
    for row in left[:40]:
        row |= {"state": "void", "voided_at": f"2024-03-0{1 + row['id'] % 2}T10:00:00Z"}
    right = [row | {"f0": 2} if "state" in row else row for row in left]
    found = compare_both_ways(
        write_lines(tmp_path / "a.jsonl", left), write_lines(tmp_path / "b.jsonl", right), keys="id"
    )
    [(_, patterns)] = found["patterns"]
    assert {"state", "voided_at"} <= {pattern.column for pattern in patterns}


def test_an_error_names_the_packed_column_at_fault(tmp_path):
    rows = [{"id": number, FIELDS[number % 70]: "1"} for number in range(200)]
    rows[33]["f33"] = "[" * 5000 + "]" * 5000
    path = write_lines(tmp_path / "rows.jsonl", rows)
    with pytest.raises(DataError, match="column 'f33'"):
        compare(path, path, keys="id", rules=[{"path": "*", "as": "json"}, {"path": "*", "trim": True}])


def test_other_readers_of_sparse_documents_get_every_field(tmp_path):
    rows, _ = make_sides("read", values=[1, 2, None])
    rows[3][sparse.PACKED] = 7
    path = write_lines(tmp_path / "rows.jsonl", rows)
    expected = [{name: str(value) for name, value in row.items() if value is not None} for row in rows]
    for batches in (all_strings(path).to_batches(), read_batches(parse_source(path), no_connections)):
        found = [row for batch in batches for row in batch.to_pylist()]
        assert list(found[0]) == list({name: None for row in rows for name in row})
        assert [{name: text for name, text in row.items() if text} for row in found] == expected
    other = write_lines(tmp_path / "other.jsonl", [row | {sparse.PACKED: 8} if row is rows[3] else row for row in rows])
    assert compare(path, other, keys="id").summary.column_changes == {sparse.PACKED: 1}
