"""A function that copies a protected value into a column that has no tag."""

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from airflow_provider_megadiff import ArrowSource, JobError, all_strings, compare, ingest, keygen

ROWS = pa.table(
    {
        "id": [1, 2],
        "email": ["ann@example.com", None],
        "contacts": [[{"phone": "555-0101"}], []],
        "note": [" new ", " old "],
    }
)


def set_note(make):
    return lambda batch: batch.set_column(3, "note", make(batch))


def first_phone(batch):
    return pa.array([own[0]["phone"] if own else None for own in batch["contacts"].to_pylist()], pa.string())


COPY = set_note(lambda batch: batch["email"])
COPIES = {
    "whole": COPY,
    "upper case": set_note(lambda batch: pc.utf8_upper(batch["email"])),
    "joined": set_note(lambda batch: pc.binary_join_element_wise(batch["note"], batch["email"], ":")),
    "nested": set_note(first_phone),
}


def source(step, *more):
    return ArrowSource(data=ROWS, protect=["email", "contacts[*].phone", *more], steps=[step])


@pytest.mark.parametrize("step", COPIES.values(), ids=COPIES)
def test_a_copy_is_refused_by_every_job(step, tmp_path):
    sink = {"type": "jsonl", "path": str(tmp_path / "out")}
    for job in (all_strings, lambda own: compare(own, ROWS), lambda own: ingest(source=own, sink=sink)):
        with pytest.raises(JobError, match=r"copies the protected field .* into the column 'note'"):
            job(source(step))


def test_a_copy_of_a_field_that_is_hashed_later_is_refused(tmp_path):
    keygen(tmp_path / "keys.json")
    steps = [COPY, {"type": "hash", "fields": ["email"], "keyring": {"path": str(tmp_path / "keys.json")}}]
    with pytest.raises(JobError, match="copies the protected field 'email'"):
        ingest(source=ROWS, steps=steps, sink={"type": "jsonl", "path": str(tmp_path / "out")})


def test_a_protected_column_may_take_a_copy():
    assert all_strings(source(COPY, "note"))["note"].to_pylist() == ['"<masked>"', None]


def test_another_change_is_allowed():
    trim = set_note(lambda batch: pc.utf8_trim_whitespace(batch["note"]))
    assert all_strings(source(trim))["note"].to_pylist() == ['"new"', '"old"']
