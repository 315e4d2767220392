"""Rejected rows, and the protected values that must stay out of them."""

import json
import re
import traceback
from contextlib import nullcontext

import pytest

from airflow_provider_megadiff import compare
from airflow_provider_megadiff.errors import DataError, JobError
from tests.support.ingest import batch, cast, cleanse, derive, rows_of, validate

SECRET = "ann.secret@example.com"


@pytest.mark.parametrize("kind", ["avro", "parquet", "jsonl"])
def test_rejected_rows_are_a_source_with_their_place_and_cause(jobs, kind):
    quarantine = jobs.quarantine | {"type": kind}
    steps = cast({"id": "long", "day": "date"}), validate(required="id")
    result = jobs.run("id,day\n1,2024-05-01\n,2024-05-02\n3,01/02/2024\nx,y\n", *steps, quarantine=quarantine)
    assert result.to_dict() == {
        "format": 1,
        "rows_read": 4,
        "rows_rejected": 3,
        "rows_written": 1,
        "rows_superseded": 0,
        "verified": False,
        "path": result.path,
        "skipped": {},
    }
    rejected = rows_of(result.quarantine)
    assert [(row["id"], row["day"], row["_place"][-14:], row["_step"], row["_field"]) for row in rejected] == [
        (None, "2024-05-02", "in.csv, line 3", "step 2 (validate)", "id"),
        ("3", "01/02/2024", "in.csv, line 4", "step 1 (cast)", "day"),
        ("x", "y", "in.csv, line 5", "step 1 (cast)", "id"),
    ]
    assert rejected[1]["_cause"].startswith('"01/02/2024" can be read as two dates.')

    corrected = cast({"id": "long not null", "day": "date"}, date_format="dd/MM/yyyy", others="drop")
    with pytest.raises(JobError, match="would replace the source"):
        jobs.run(result.quarantine, corrected, quarantine=quarantine)
    again = jobs.run(result.quarantine, corrected, quarantine=jobs.sink(kind))
    assert rows_of(again.dataset) == [{"id": 3, "day": "2024-02-01"}]
    assert [row["__field"] for row in rows_of(again.quarantine)] == ["id", "id"]


def test_a_clean_run_empties_the_quarantine(jobs):
    jobs.run("n\nx\n", cast({"n": "int"}), quarantine=jobs.quarantine)
    assert rows_of(jobs.run("n\n1\n", cast({"n": "int"}), quarantine=jobs.quarantine).quarantine) == []


def test_a_rejected_batch_puts_all_its_source_rows_in_quarantine(jobs):
    steps = batch(into="items", size=2), cast({"items": [{"n": "int"}]})
    result = jobs.run("n\n1\n2\n3\nx\n5\n", *steps, quarantine=jobs.quarantine)
    assert [row["n"] for row in rows_of(result.quarantine)] == ["3", "x"]
    assert (result.rows_read, result.rows_rejected, result.rows_written) == (5, 2, 2)


def test_a_row_that_a_given_avro_schema_refuses_is_rejected_like_any(jobs):
    size = {"name": "size", "type": {"type": "enum", "name": "Size", "symbols": ["S", "M"]}}
    sink = jobs.sink("avro") | {"avro_schema": {"type": "record", "name": "Shirt", "fields": [size]}}
    with pytest.raises(DataError, match="line 3: the sink, field 'size'"):
        jobs.run("size\nS\nXL\n", sink=sink)
    assert jobs.rows("size\nS\nXL\n", sink=sink, quarantine=jobs.quarantine) == [{"size": "S"}]


def test_the_quarantine_is_not_the_sink(jobs):
    with pytest.raises(JobError, match="same path"):
        jobs.run("n\n1\n", sink=jobs.quarantine, quarantine=jobs.quarantine | {"path": f"{jobs.folder}/./rejected/"})


def test_a_quoted_value_is_short_and_holds_no_control_character(jobs):
    with pytest.raises(DataError) as error:
        jobs.run([{"n": "\x9b\u202e\x1b" + "x" * 5000}], cast({"n": "int"}))
    assert str(error.value).isprintable()
    assert len(str(error.value)) < 400


ROW = {"id": 1, "e mail": SECRET, "user": {"e mail": SECRET, "list": [SECRET]}}
AS_NUMBER = cast({"copy": "long"})
LEAKS = {
    "its own cast": (["e mail"], [cast({"e mail": "long"})]),
    "a copy": (["e mail"], [derive({"name": "copy", "source": "e mail"}), AS_NUMBER]),
    "a derived type": (["user.e mail"], [derive({"name": "x", "type": "date", "source": "user.e mail"})]),
    "a bare index": (["user.list[*]"], [derive({"name": "x", "type": "date", "source": "user.list.0"})]),
    "an expression": (["e mail"], [derive({"name": "x", "type": "regexp", "source": "e mail", "format": "(#)"})]),
    "its parent": (["user.e mail"], [derive({"name": "copy", "source": "user"}), AS_NUMBER]),
    "a batch": (["e mail"], [batch(into="copy"), AS_NUMBER]),
    "a new name": (
        ["user.e mail"],
        [cleanse(nested=True), derive({"name": "copy", "source": "user.e_mail"}), AS_NUMBER],
    ),
    "a delta": (["e mail"], [{"type": "tag", "delta": "e mail"}]),
}


def assert_kept_secret(jobs, caplog, source, steps):
    with pytest.raises(DataError, match="the protected value") as error:
        jobs.run(source, *steps)
    result = jobs.run(source, *steps, quarantine=jobs.quarantine)
    (rejected,) = rows_of(result.quarantine)
    assert rejected["id"] == 1
    assert SECRET not in "".join([*traceback.format_exception(error.value), json.dumps(rejected), caplog.text])


@pytest.mark.parametrize(("protect", "steps"), LEAKS.values(), ids=LEAKS)
def test_a_listed_field_is_never_shown(jobs, caplog, protect, steps):
    column = protect[0].partition(".")[0]
    assert_kept_secret(jobs, caplog, jobs.source([{"id": 1, column: ROW[column]}]) | {"protect": protect}, steps)


def test_protection_follows_a_rename(jobs, caplog):
    source = jobs.source([{"id": 1, "mail": SECRET}]) | {"rename": {"mail": "copy"}, "protect": "mail"}
    assert_kept_secret(jobs, caplog, source, [AS_NUMBER])


@pytest.mark.parametrize(
    ("between", "encrypted"),
    [
        ([], ["user.e mail", "x"]),
        ([cleanse(nested=True)], ["user.e_mail", "x"]),
        ([cast({"USER": "json"}), batch(into="items")], ["items[*].USER.e mail", "items[*].x"]),
        ([derive({"name": "mail", "source": "user.e mail"}), cast({"mail": "any"}, others="drop")], "mail"),
    ],
)
def test_a_field_that_a_later_step_encrypts_is_never_shown(jobs, caplog, between, encrypted):
    failing = derive({"name": "x", "type": "long", "source": "user.e mail"})
    encrypt = {"type": "encrypt", "fields": encrypted, "keyring": jobs.keyring}
    assert_kept_secret(jobs, caplog, [{"id": 1, "user": {"e mail": SECRET}}], [failing, *between, encrypt])


def test_a_decrypted_field_is_never_shown(jobs, caplog):
    sealed = jobs.run([{"id": 1, "copy": SECRET}], {"type": "encrypt", "fields": "copy", "keyring": jobs.keyring})
    assert_kept_secret(jobs, caplog, sealed.dataset, [{"type": "decrypt", "keyring": jobs.keyring}, AS_NUMBER])


def test_a_protected_envelope_value_is_not_shown_by_its_path_either(jobs, caplog):
    path = jobs.file("in.json", json.dumps({"meta": {"owner": SECRET}, "rows": [{"id": 1}]}))
    source = {
        "type": "json",
        "path": path,
        "data_field": "rows",
        "envelope": {"meta_": "meta"},
        "protect": "meta_.owner",
    }
    assert_kept_secret(jobs, caplog, source, [derive({"name": "x", "type": "long", "source": "meta.owner"})])


def test_a_repeated_protected_key_is_not_shown(jobs):
    with pytest.raises(DataError, match=r"One key is at .*line 1 and at .*line 2") as error:
        jobs.run(jobs.source([ROW, ROW]) | {"protect": "user.e mail"}, validate(unique="user"))
    assert SECRET not in str(error.value)


def test_the_tag_is_stored_on_whatever_was_made_from_the_field_and_on_nothing_else(jobs):
    steps = [
        derive(
            {"name": "domain", "type": "regexp", "source": "e mail", "format": "@(.*)"}, {"name": "u", "source": "user"}
        ),
        cleanse(),
        batch(keep=["id", "e_mail"], into="rest"),
        {"type": "encrypt", "fields": "e_mail", "keyring": jobs.keyring, "clear": "rest"},
    ]
    schema = jobs.schema(jobs.source([ROW]) | {"protect": "user.list"}, *steps)
    protected = {column.name: [path[1:] for path in column.protected] for column in schema.columns}
    assert protected == {"id": [], "e_mail": [()], "rest": [("domain",), ("u", "list"), ("user", "list")]}


def test_a_comparison_masks_what_was_derived_from_a_protected_field(jobs):
    steps = (
        derive({"name": "copy", "source": "user.e mail"}),
        cast({"id": "long", "copy": "string", "user": {"list": "any"}}, others="drop"),
    )
    left, right = (
        jobs.run(jobs.source([{"id": 1, "user": {"e mail": mail}}]) | {"protect": "user.e mail"}, *steps).dataset
        for mail in (SECRET, SECRET.upper())
    )
    assert compare(left, right, keys="id", out=jobs.folder / "result").summary.changed == 1
    assert SECRET not in (jobs.folder / "result/report.html").read_text("utf-8").lower()


def encrypt(jobs, *fields):
    return {"type": "encrypt", "fields": fields, "keyring": jobs.keyring}


@pytest.mark.parametrize("others", [[], [{"id": 1, "email": "x"}]])
def test_another_spelling_of_an_encrypted_field_stays_out_of_the_quarantine(jobs, others):
    step = cast({"id": "long", "email": "string not null"}, others="drop", add_missing=True)
    result = jobs.run([*others, {"id": 2, "E-Mail": SECRET}], step, encrypt(jobs, "email"), quarantine=jobs.quarantine)
    (row,) = rows_of(result.quarantine)
    assert list(row) == ["id", "_place", "_step", "_field", "_cause"]


def test_a_misspelled_path_to_encrypt_ends_the_job_before_its_quarantine_is_written(jobs):
    steps = cast({"id": "long"}), validate(max_rejected_rows=0), batch(into="all"), encrypt(jobs, "all[*].emial")
    with pytest.raises(JobError, match="matches nothing"):
        jobs.run([{"id": "x", "email": SECRET}, {"id": 1, "email": "x"}], *steps, quarantine=jobs.quarantine)
    assert not list(jobs.folder.glob("rejected/*.jsonl"))


def test_a_copy_of_ciphertext_takes_no_clear_value_from_the_envelope(jobs):
    page = {"c": {"email": SECRET}, "rows": [{"c": {"email": "x"}}, {"id": 2}]}
    source = {"type": "json", "path": jobs.file("page.json", json.dumps(page)), "data_field": "rows"}
    rows = jobs.rows(source, encrypt(jobs, "c.email"), derive({"name": "copy", "source": "c.email"}))
    assert [row["copy"] for row in rows] == [rows[0]["c"]["email"], None]


@pytest.mark.parametrize(
    ("between", "encrypted", "in_clear"),
    [
        ([], ["copy"], "'c.email'"),
        ([], ["c.email"], "'copy'"),
        ([cleanse(nested=True), batch(keep=["id"], into="all")], ["all[*].c"], "'all[*].copy'"),
        ([], ["c", "copy"], None),
        ([cast({"copy": "string"}, others="drop")], ["copy"], None),
    ],
)
def test_a_clear_copy_of_an_encrypted_field_is_refused(jobs, between, encrypted, in_clear):
    copy = derive({"name": "copy", "source": "c.email"})
    with pytest.raises(JobError, match=re.escape(f"in clear: {in_clear}.")) if in_clear else nullcontext():
        jobs.run([{"id": 1, "c": {"email": SECRET}}], copy, *between, encrypt(jobs, *encrypted))
