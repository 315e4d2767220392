"""A value is planted in a protected field, and no output of any job may hold it."""

import json
import logging
import subprocess
import sys

import pyarrow as pa
import pytest

from airflow_provider_megadiff import DataError, JobError, Monitor, all_strings, compare, ingest
from tests.support.ingest import Jobs, cast, derive, rows_of
from tests.support.leaks import (
    CAST,
    FOLDER,
    GOOD,
    MALFORMED,
    NAME,
    PLANTED,
    copies_into_id,
    describe,
    keeps_its_columns,
    lines,
    python,
    run_compare,
    run_ingest,
    write,
)

NESTED = {"id": 1, "c": {"email": "bo@example.org"}, "tags": [{"pin": "1"}], "user_id": "u", "v": 1}
SPELLINGS = [
    ("c.email", {"c": {"Email": NAME}}),
    ("c.email", {"C": {"e-mail ": NAME}}),
    ("c.email", {"c.email": NAME}),
    ("c.email", {"C_EMAIL": NAME}),
    ("c.email", {"c ": [NAME]}),
    ("c", {"c.email": NAME}),
    ("c.*", {"c.phone": NAME}),
    ("tags[*].pin", {"tags": [{"PIN": NAME}]}),
    ("tags[*].pin", {"tags.0.pin": NAME}),
    ("tags[*].pin", {"tags[0].pin": NAME}),
    ("user_id", {"user_id ": NAME}),
    ("user_id", {"\ufeffUserId": NAME}),
    ("user_id", {"user": {"id": NAME}}),
]


@pytest.fixture
def jobs(tmp_path):
    return Jobs(tmp_path)


@pytest.fixture
def printed(caplog, capfd, recwarn):
    caplog.set_level(logging.DEBUG, "airflow_provider_megadiff")
    return lambda: caplog.text + "".join(capfd.readouterr()) + str([str(each.message) for each in recwarn])


def documents(folder, name, *rows):
    return {"type": "json", "path": write(folder / name, {"a.jsonl": lines(*rows)})}


def encrypt(jobs, *fields, **settings):
    return {"type": "encrypt", "fields": fields, "keyring": jobs.keyring, **settings}


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("how", ["protect", "mask"])
@pytest.mark.parametrize(("path", "other"), SPELLINGS)
def test_a_comparison_masks_other_spellings(tmp_path, printed, path, other, how, typed):
    rows = [{"id": 1, "v": "shown"} | other, {"id": 2, "v": "shown"} | other]
    left = documents(tmp_path, "left", NESTED) | ({"protect": [path]} if how == "protect" else {})
    right = pa.Table.from_pylist(rows) if typed else documents(tmp_path, "right", *rows)
    rules = [{"path": path, "mask": True}] if how == "mask" else []
    found = run_compare(tmp_path, left, right, keys=["id"], rules=rules) + printed()
    assert "shown" in found
    assert PLANTED not in found


@pytest.mark.parametrize("how", ["protect", "mask"])
@pytest.mark.parametrize("renamed", ["left", "right"])
def test_a_comparison_masks_both_names_of_a_renamed_column(tmp_path, how, renamed):
    sides = {side: documents(tmp_path, side, {"id": side, "mail": NAME}) for side in ("left", "right")}
    sides[renamed]["rename"] = {"mail": "contact"}
    name = "contact" if renamed == "left" else "mail"
    sides["left"]["protect"] = [name] if how == "protect" else []
    found = run_compare(tmp_path, *sides.values(), rules=[{"path": name, "mask": True}] if how == "mask" else [])
    assert "<masked>" in found
    assert PLANTED not in found


@pytest.mark.parametrize("path", ["c", "c.*"])
def test_a_comparison_masks_the_flattened_members_of_a_protected_map(tmp_path, path):
    left = documents(tmp_path, "left", NESTED) | {"protect": [path]}
    right = write(tmp_path / "right", {"a.csv": f"id,c_email,city\n1,{NAME},shown\n"})
    found = run_compare(tmp_path, left, right, keys=["id"])
    assert "shown" in found
    assert PLANTED not in found


def test_a_name_that_only_starts_alike_is_not_masked(tmp_path):
    row = {"id": 1, "id_card": NAME, "email": NAME, "email_sent": "shown", "e": "also"}
    left = documents(tmp_path, "left", row) | {"protect": ["id_card", "email"]}
    (saved,) = (
        compare(left, documents(tmp_path, "right", row | {"id": 2}), keys=["id"]).left_only.to_arrow().to_pylist()
    )
    assert [name for name, value in saved.items() if "masked" in str(value)] == ["id_card", "email"]


def test_masked_spellings_are_still_compared(tmp_path):
    left, same, other = (
        documents(tmp_path, name, {"id": 1, "c": {"email": "a", "Email": value}}) | {"protect": ["c.email"]}
        for name, value in [("left", NAME), ("same", NAME), ("other", "b")]
    )
    assert [compare(left, right).summary.verdict for right in (same, other)] == ["match", "differ"]


@pytest.mark.parametrize(("path", "other"), SPELLINGS)
def test_show_masks_and_encrypt_refuses_other_spellings(jobs, path, other):
    source = documents(jobs.folder, "in", NESTED, {"id": 2} | other)
    assert PLANTED not in str(all_strings(source | {"protect": [path]}).to_pylist())
    with pytest.raises(JobError, match="is another spelling of") as raised:
        jobs.run(source, encrypt(jobs, path))
    assert PLANTED not in describe(raised.value)


def test_an_optional_field_is_not_left_in_clear_under_another_spelling(jobs):
    with pytest.raises(JobError, match="'E-Mail' is another spelling of 'email'"):
        jobs.run(f"id,E-Mail\n1,{NAME}\n", encrypt(jobs, "email", optional=True))


def test_a_copy_made_through_another_spelling_is_protected(jobs):
    source = documents(jobs.folder, "in", NESTED, {"c": {"e_mail": NAME}}) | {"protect": ["c.email"]}
    result = jobs.run(source, derive({"name": "copy", "source": "c.e_mail", "optional": True}))
    assert PLANTED not in str(all_strings(result.dataset).to_pylist())


@pytest.mark.parametrize("kind", ["decrypted", "protected", "copy", "part", "spelling", "own step"])
def test_a_job_that_encrypts_stores_protected_data_in_clear_only_by_name(jobs, kind):
    table = pa.Table.from_pylist([{"id": 1, "email": "7", "name": "8", "c": {"a": "1", "b": "2"}}])
    source, steps, fields, exposed = {"type": "arrow", "data": table}, [], ["email"], "name"
    if kind == "decrypted":
        source = jobs.run(table, encrypt(jobs, "email", "name")).dataset
        steps = [{"type": "decrypt", "keyring": jobs.keyring}]
    elif kind == "protected":
        source["protect"] = ["name"]
    elif kind == "copy":
        steps, exposed = [derive({"name": "copy", "source": "email"})], "copy"
    elif kind == "part":
        source["protect"], fields, exposed = ["c"], ["c.a"], "c.b"
    elif kind == "spelling":
        source["rename"], exposed = {"name": "e_mail"}, "e_mail"
    else:
        steps, exposed = [{"type": "python", "function": "tests.support.leaks:raises_another_error"}], "number"
    sink = jobs.sink()
    with pytest.raises(JobError, match=f"'{exposed.partition('.')[0]}'.*'clear'"):
        jobs.run(source, *steps, encrypt(jobs, *fields), sink=sink)
    assert not list(jobs.folder.glob(f"{sink['path'].rpartition('/')[2]}/*.parquet"))
    assert str(jobs.rows(source, *steps, encrypt(jobs, *fields, clear=[exposed]))).count("md1:") == 1
    assert str(jobs.rows(source, *steps, encrypt(jobs, *fields, exposed))).count("md1:") == 2


def test_a_users_step_changes_a_clear_column_only_by_name(jobs):
    with pytest.raises(JobError, match="changes the column 'id', which the job would store in clear"):
        jobs.run(GOOD, python(copies_into_id), encrypt(jobs, "name"))
    assert jobs.rows(GOOD, python(copies_into_id), encrypt(jobs, "name", clear=["id"]))[0]["id"] == "Bo"
    assert jobs.rows(GOOD, encrypt(jobs, "name"), python(copies_into_id))[0]["id"].startswith("md1:")
    table = pa.table({"id": [float("nan")], "name": [NAME]})
    assert jobs.run(table, python(keeps_its_columns), encrypt(jobs, "name")).rows_written == 1


def test_naming_a_field_as_clear_does_not_cover_the_copy_of_another(jobs):
    source = jobs.source("id,email,name\n1,a,b\n") | {"protect": ["name"]}
    with pytest.raises(JobError, match=r"in clear: 'copy'\."):
        jobs.run(source, derive({"name": "copy", "source": "email"}), encrypt(jobs, "email", clear=["name"]))


@pytest.mark.parametrize("case", MALFORMED)
def test_an_ingest_of_malformed_input_leaks_nothing(tmp_path, printed, case):
    assert PLANTED not in run_ingest(tmp_path, case) + printed()


@pytest.mark.parametrize("case", [case for case in MALFORMED if "swapped" not in case and "number" not in case])
def test_a_quarantine_leaks_nothing(tmp_path, printed, case):
    assert PLANTED not in run_ingest(tmp_path, case, quarantine=True) + printed()


def test_a_quarantine_keeps_the_unprotected_columns_and_quotes_no_cell(jobs):
    source = jobs.source(f"id,name,Name ,city\n{NAME},2,3,Rome\n") | {"protect": ["name"]}
    source["skip_spaces"] = False
    (row,) = rows_of(jobs.run(source, CAST, quarantine=jobs.quarantine, sink=jobs.sink()).quarantine)
    assert (row.pop("id"), row.pop("city")) == (NAME, "Rome")
    assert list(row) == ["_place", "_step", "_field", "_cause"]
    assert PLANTED not in str(row)


@pytest.mark.parametrize("keys", [[], ["id"]])
@pytest.mark.parametrize("case", [case for case in MALFORMED if "header" in case or "folder" in case])
def test_a_dataset_protects_its_field_in_a_malformed_other_side(jobs, printed, case, keys):
    kind, files, _ = MALFORMED[case]
    if case == "a folder against a number":  # the value is not in a protected field there, and only messages hide it
        files = {name.replace("id=", "name="): content for name, content in files.items()}
    right = jobs.run(jobs.source([{"id": 7, "name": "Cy"}]) | {"protect": ["name"]}).dataset
    left = {"type": kind, "path": write(jobs.folder / "left", files)}
    assert PLANTED not in run_compare(jobs.folder, left, right, keys=keys) + printed()


def test_messages_keep_the_place_and_without_protection_the_value(jobs):
    source = {"type": "parquet", "path": write(jobs.folder / "in", MALFORMED["a bad cell in a folder"][1])}
    with pytest.raises(DataError, match=f'{FOLDER}/a.parquet, row 1: .* "x" is'):
        jobs.run(source, CAST)
    with pytest.raises(DataError, match=r"in/name=<withheld>/a.parquet, row 1: step 1 \(cast\), field 'id'"):
        jobs.run(source | {"protect": ["name"]}, CAST)


def test_a_misspelled_name_still_gets_its_suggestion(jobs):
    with pytest.raises(JobError, match="Did you mean 'email'"):
        jobs.run(jobs.source("id,email\n1,a\n") | {"protect": ["emial"]}, cast({"id": "long"}))


@pytest.mark.parametrize("error", [pa.ArrowInvalid(NAME), KeyError(NAME), OSError(5, NAME, NAME)])
def test_an_unexpected_error_loses_its_text(jobs, error):
    class Failing(Monitor):
        def advance(self, rows):
            raise error from ValueError(NAME)

    with pytest.raises(Exception, match=f"This {type(error).__name__} may quote protected data") as raised:
        ingest(source=jobs.source(GOOD) | {"protect": ["name"]}, sink=jobs.sink(), monitor=Failing())
    assert PLANTED not in describe(raised.value)


def test_warnings_are_redacted_and_still_printed_where_logging_is_not_set_up():
    program = f"""
import json
import logging
from airflow_provider_megadiff.redaction import Redactor
with Redactor(active=True).guard_logs():
    logging.getLogger("airflow_provider_megadiff.stores").warning("%s is odd.", "in/{FOLDER}/a.csv")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert done.stderr == "in/name=<withheld>/a.csv is odd.\n"


def test_the_command_line_leaks_nothing(tmp_path):
    left = documents(tmp_path, "left", NESTED) | {"protect": ["c.email"]}
    right = write(tmp_path / "right", {"a.jsonl": lines({"id": 1, "c.email": NAME}), f"c={NAME}/notes.md": "x"})
    command = [sys.executable, "-c", "from airflow_provider_megadiff.cli.main import main; main()", "compare"]
    done = subprocess.run([*command, json.dumps(left), right], capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "c=<withheld>/notes.md" in done.stdout
    assert PLANTED not in done.stdout + done.stderr
