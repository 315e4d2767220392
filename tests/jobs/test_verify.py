"""Verification reads staged rows back, and publishes nothing if the store changed them."""

import pyarrow as pa
import pytest

from airflow_provider_megadiff import DataError, compact, compare, ingest
from airflow_provider_megadiff.jobs import verify
from airflow_provider_megadiff.stores.dataset.parts import _PartTaskWriter
from tests.support.cli import run_command

PEOPLE = pa.table(
    {
        "id": [1, 2, 3],
        "score": [float("nan"), 0.5, None],
        "home": [{"city": "Oslo", "rooms": [1, 2]}, {"city": "Bern", "rooms": []}, None],
    }
)
TAG = {"type": "tag", "primary_key": "id"}


def corrupt(monkeypatch, change):
    """Make the store keep other rows than it is sent."""
    write = _PartTaskWriter.write

    def write_changed(self, batch):
        write(self, pa.RecordBatch.from_pylist(change(batch.to_pylist()), batch.schema))

    monkeypatch.setattr(_PartTaskWriter, "write", write_changed)


def move_house(rows):
    rows[1]["home"]["city"] = "Rome"
    return rows


def add_a_room(rows):
    rows[0]["home"]["rooms"][1] = 3
    return rows


@pytest.mark.parametrize("kind", ["parquet", "avro", "jsonl"])
def test_a_dataset_is_verified_only_when_asked(tmp_path, kind):
    sink = {"type": kind, "path": tmp_path / "out"}
    assert ingest(source=PEOPLE, sink=sink).to_dict()["verified"] is False
    found = ingest(source=PEOPLE, sink=sink | {"verify": True}).to_dict()
    assert (found["verified"], found["verification"]) == (True, "before_commit")


def test_rows_are_verified_in_the_types_of_a_given_avro_schema(tmp_path):
    fields = [{"name": "note", "type": ["null", "string"]}, {"name": "id", "type": "int"}]
    schema = {"type": "record", "name": "Row", "fields": fields}
    sink = {"type": "avro", "path": tmp_path / "out", "avro_schema": schema, "verify": True}
    assert ingest(source=PEOPLE.select(["id"]), sink=sink).verified


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (move_house, "a value at 'home.city' is not"),
        (add_a_room, r"a value at 'home.rooms\[\*\]' is not"),
        (lambda rows: [*rows[:2], rows[2] | {"score": float("nan")}], "a value at 'score' is not"),
        (lambda rows: rows[1:], "it was sent 3 rows, and gave back 2"),
        (lambda rows: rows + rows[:1], "it was sent 3 rows, and gave back 4"),
    ],
)
def test_a_planted_corruption_fails_the_job_and_publishes_nothing(tmp_path, monkeypatch, change, fault):
    sink = {"type": "parquet", "path": tmp_path / "out", "verify": True}
    old = ingest(source=PEOPLE[:1], sink=sink).dataset
    files = set((tmp_path / "out").iterdir())
    corrupt(monkeypatch, change)
    with pytest.raises(DataError, match=f"failed verification: {fault}.*Nothing was published"):
        ingest(source=PEOPLE, sink=sink)
    assert set((tmp_path / "out").iterdir()) == files
    assert compare(PEOPLE[:1], old).summary.verdict == "match"


def test_a_compaction_is_verified(tmp_path, monkeypatch):
    tagged = ingest(source=PEOPLE, steps=[TAG], sink={"type": "parquet", "path": tmp_path / "in"}).dataset
    sink = {"path": tmp_path / "out", "verify": True}
    assert compact(sources=tagged, sink=sink).verified
    corrupt(monkeypatch, lambda rows: [row | {"id": 7} for row in rows])
    with pytest.raises(DataError, match="a value at 'id'"):
        compact(sources=tagged, sink=sink)


def test_nothing_inside_a_protected_field_is_named(tmp_path, monkeypatch):
    corrupt(monkeypatch, move_house)
    source = {"type": "arrow", "data": PEOPLE, "protect": "home"}
    with pytest.raises(DataError, match="a value at 'home' is not"):
        ingest(source=source, sink={"type": "parquet", "path": tmp_path / "out", "verify": True})


def test_a_task_holds_one_part_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(verify, "PART_BYTES", 1)
    (tmp_path / "in.csv").write_text("n\n" + "".join(f"{n:060}\n" for n in range(100_000)))
    result = ingest(source=tmp_path / "in.csv", sink={"type": "parquet", "path": tmp_path / "out", "verify": True})
    assert len(list((tmp_path / "out").glob("part-*"))) > 1
    assert compare(tmp_path / "in.csv", result.dataset).summary.equal == 100_000


def test_the_command_says_whether_the_load_was_verified(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"id": 1, "tags": {"a": [1, null]}}\n{"id": 2, "tags": "none"}\n')
    (tmp_path / "job.yaml").write_text("source: in.jsonl\nsink: {type: parquet, path: out, verify: true}\n")
    assert "Verified: " in run_command("ingest", str(tmp_path / "job.yaml")).stdout
