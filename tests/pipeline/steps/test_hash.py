"""The step `hash`."""

import base64
import hmac
import json
from decimal import Decimal

import pyarrow as pa
import pytest

from airflow_provider_megadiff import DataError, JobError, compare, keygen
from tests.support.dynamodb import write_export
from tests.support.ingest import cast, derive, rows_of, tag

KEY = bytes(range(32))


@pytest.fixture
def hashed(jobs):
    jobs.file("keys.json", json.dumps({"format": 1, "active": "k1", "keys": {"k1": base64.b64encode(KEY).decode()}}))
    return lambda *fields, **settings: {"type": "hash", "fields": fields, "keyring": jobs.keyring, **settings}


def expected(text):
    """The hash of some canonical text, as docs/steps.md defines it. Stored hashes depend on this for ever."""
    return "mh1:k1:" + hmac.digest(hmac.digest(KEY, b"megadiff hash 1", "sha256"), text.encode(), "sha256").hex()


def test_the_same_value_has_the_same_hash_in_any_store(jobs, hashed):
    item = {"s": {"S": "é"}, "n": {"N": "1.50"}, "b": {"B": "AA=="}, "none": {"NULL": True}}
    typed = {"s": ["é"], "n": [Decimal("1.500")], "b": [b"\0"], "none": pa.array([None], pa.string())}
    hashes = {"s": expected('"é"'), "n": expected("1.5"), "b": expected('"\x02AA=="'), "none": None}
    for source, steps in [
        (write_export(jobs.folder / "export", [[item]]), []),
        (pa.table(typed), []),
        (pa.table(typed | {"n": [1.5]}), []),
        ("s,n,b,none\né,1.5,AA==,\n", [cast({"n": "double", "b": "bytes"})]),
    ]:
        assert jobs.rows(source, *steps, hashed(*hashes)) == [hashes]


def test_nested_fields(jobs, hashed):
    rows = [{"people": [{"id": 7, "name": "a"}]}]
    for source in (rows, pa.Table.from_pylist(rows)):
        assert jobs.rows(source, hashed("people[*].id")) == [{"people": [{"id": expected("7"), "name": "a"}]}]
    with pytest.raises(JobError, match="matches nothing"):
        jobs.run(rows, hashed("people[*].idd"))


def test_a_new_key_changes_no_hash_unless_it_is_named(jobs, hashed):
    new = keygen(jobs.keyring["path"])
    assert jobs.rows("v\na\n", hashed("v")) == [{"v": expected('"a"')}]
    (row,) = jobs.rows("v\na\n", hashed("v", key=new))
    assert row["v"].startswith(f"mh1:{new}:")
    assert row["v"][-64:] != expected('"a"')[-64:]
    with pytest.raises(JobError, match=f"Its ids are k1, {new}"):
        jobs.run("v\na\n", hashed("v", key="k2"))


def test_the_input_is_protected_and_the_hash_is_not(jobs, hashed):
    source = jobs.source("email,n\nann@x.org,1\nbob@x.org,z\n") | {"protect": ["email"]}
    steps = [
        derive({"name": "domain", "sql": "split_part(email, '@', 2)"}),
        tag(primary_key=["email"]),
        hashed("email"),
    ]
    schema = jobs.schema(source, *steps)
    assert (schema["email"].protected, schema["domain"].protected, schema.primary_key) == ((), ((),), (("email",),))
    result = jobs.run(source["path"], cast({"n": "int"}), hashed("email"), quarantine=jobs.quarantine)
    assert "email" not in rows_of(result.quarantine)[0]
    with pytest.raises(DataError, match="the protected value"):
        jobs.run(source["path"], cast({"email": "int"}), hashed("email"))
    assert compare(source | {"steps": steps}, jobs.run(source, *steps).dataset).summary.verdict == "match"


@pytest.mark.parametrize(
    ("rows", "field", "other"),
    [
        ([{"email": "a"}, {"Email": "b"}], "email", "Email"),
        ([{"c": {"email": "a", "Email": "b"}}], "c.email", "c.Email"),
    ],
)
def test_another_spelling_does_not_stay_in_clear_unasked(jobs, hashed, rows, field, other):
    with pytest.raises(JobError, match="another spelling"):
        jobs.run(rows, hashed(field))
    assert jobs.run(rows, hashed(field, clear=[other])).rows_written == len(rows)
