"""The steps `encrypt` and `decrypt`, a batch at a time."""

import json
import pickle
import re
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

from airflow_provider_megadiff.crypto.fields import decrypt_field
from airflow_provider_megadiff.crypto.keyring import parse_keyring
from airflow_provider_megadiff.crypto.tags import remove_encryption
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.pipeline.base import Context
from airflow_provider_megadiff.pipeline.steps import decrypt, encrypt
from airflow_provider_megadiff.spec.access import KeyringAccess
from airflow_provider_megadiff.spec.steps import DecryptStep, EncryptStep
from airflow_provider_megadiff.values.bad_rows import BadRows
from airflow_provider_megadiff.values.json import canonical, documents
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.paths import format_path
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Schema
from airflow_provider_megadiff.values.tables import schema_of
from airflow_provider_megadiff.values.types import walk
from tests.support import strategies

OTHERS = {"keystore": {"1": "ab" * 16}, "passwords": ["password"]}
KEYRINGS = {
    "keys": {"format": 1, "active": "k", "keys": {"k": "A" * 43 + "="}, **OTHERS},
    "same_id": {"format": 1, "active": "k", "keys": {"k": "Q" * 43 + "="}},
    "other_id": {"format": 1, "active": "z", "keys": {"z": "A" * 43 + "="}},
}
CONTEXT = Context(
    datetime(2024, 1, 1, tzinfo=UTC), lambda name, _: KeyringAccess(json.dumps(KEYRINGS[name])), scan=None
)


def documents_of(*rows):
    names = list(dict.fromkeys(name for row in rows for name in row))
    texts = {name: [None if row.get(name) is None else json.dumps(row[name]) for row in rows] for name in names}
    batch = pa.record_batch({name: canonical.canonicalise(pa.array(texts[name], pa.string())) for name in names})
    return Schema(tuple(map(Column.document, names)), discovered=True), batch


def typed(**columns):
    batch = pa.record_batch(columns)
    return schema_of(batch.schema, "table"), batch


def through(converter, batch):
    converter, tally = pickle.loads(pickle.dumps(converter)), Counter()
    halves = [converter.convert(half, tally) for half in (batch[:1], batch[1:])]
    converter.check(tally)
    assert halves[0].schema == converter.schema.arrow
    return converter.schema, pa.concat_batches(halves)


def sealed(table, *fields, keys="keys", **settings):
    step = EncryptStep(fields=fields, keyring={"conn_id": keys}, **settings)
    return through(next(encrypt.plan(step, table[0], CONTEXT)), table[1])


def opened(table, *fields, keys="keys", **settings):
    step = DecryptStep(fields=fields or None, keyring={"conn_id": keys}, **settings)
    return through(next(decrypt.plan(step, table[0], CONTEXT)), table[1])


def untagged(table):
    return Schema(tuple(replace(column, encrypted=(), protected=()) for column in table[0].columns)), table[1]


def shown(table, name):
    return [text and re.sub(r"md1:k:[\w+/=]+", "#", text) for text in table[1][name].to_pylist()]


@given(data=st.data(), data_type=strategies.arrow_types, codec=st.sampled_from(["aes_gcm", "aes_rotating"]))
def test_any_typed_value_comes_back_with_its_type(data, data_type, codec):
    values = data.draw(strategies.arrays_of(data_type))
    path = data.draw(st.sampled_from([path for path, _ in walk(data_type)]))
    schema, batch = sealed(typed(x=values), format_path(("x", *path)), codec=codec)
    assert dict(walk(batch["x"].type))[path] == pa.string()
    assert batch["x"].is_null().equals(values.is_null())
    (tag,) = schema["x"].encrypted
    back = decrypt_field(schema["x"], tag, batch["x"], parse_keyring(json.dumps(KEYRINGS["keys"]), "keys"))
    assert remove_encryption(schema["x"], tag) == Column("x", data_type, protected=(path,))
    assert back.type == data_type
    assert render(back).equals(render(values))


@given(st.lists(strategies.json_texts, max_size=5))
def test_any_document_comes_back(texts):
    values = documents.nulls_as_absent(canonical.canonicalise(pa.array(texts, pa.string())))
    schema, batch = opened(sealed((Schema((Column.document("x"),)), pa.record_batch({"x": values})), "x"))
    assert schema["x"].kind is ColumnKind.DOCUMENT
    assert batch["x"].equals(values)


def test_fields_in_lists_and_maps_are_encrypted_and_nothing_else():
    table = documents_of(
        {"c": [{"phone": "1", "n": 1}, {"phone": None}, {"n": 3}, None, {"phone": {"home": 2}}], "m": {"a": 1}},
        {"c": [], "m": {}},
        {"c": None, "m": {"a": None, "b": [1]}},
    )
    result = sealed(table, "c[*].phone", "m.*")
    assert shown(result, "c") == ['[{"n":1,"phone":"#"},{"phone":null},{"n":3},null,{"phone":"#"}]', "[]", None]
    assert shown(result, "m") == ['{"a":"#"}', "{}", '{"a":null,"b":"#"}']
    assert opened(result)[1].equals(table[1])


def test_a_cell_stays_untyped_through_both_steps():
    table = Schema((Column.untyped("zip"),)), pa.record_batch({"zip": ["007", "", None]})
    schema, batch = opened(sealed(table, "ZIP"))
    assert (schema["zip"].kind, batch["zip"].to_pylist()) == (ColumnKind.UNTYPED, ["007", "", None])


def test_one_field_can_be_decrypted_alone():
    result = opened(sealed(documents_of({"u": {"a": 1, "b": 2}}), "u.a", "u.b"), "u.b")
    assert shown(result, "u") == ['{"a":"#","b":2}']
    assert [tag.path for tag in result[0]["u"].encrypted] == [("a",)]


@pytest.mark.parametrize("codec", ["aes_rotating", "enc_basic", "enc_strong"])
def test_old_codecs_warn_and_open_untagged_values_as_text(codec, caplog):
    result = sealed(documents_of({"a": 'say "hi"', "u": {"pin": 1234}}), "a", "u.pin", codec=codec)
    assert [message.split(":")[0] for message in caplog.messages] == [f"The codec {codec} is weak"]
    assert opened(untagged(result), "a", "u.pin", codec=codec)[1].to_pylist() == [
        {"a": 'say "hi"', "u": '{"pin":"1234"}'}
    ]


def test_untagged_aes_gcm_opens_as_documents(caplog):
    schema, batch = opened(untagged(sealed(typed(u=[{"n": 5}]), "u.n")), "u.n", codec="aes_gcm")
    assert (schema["u"].kind, batch["u"].to_pylist()) == (ColumnKind.DOCUMENT, ['{"n":5}'])
    assert not caplog.records


@pytest.mark.parametrize("value", [[{"phone": "555"}], "phone: 555"])
def test_a_row_that_the_path_cannot_enter_is_refused(value):
    with pytest.raises(BadRows, match=r"field 'c\.phone'.*another shape") as raised:
        sealed(documents_of({"c": {"phone": "1"}}, {"c": None}, {"c": value}), "c.phone")
    assert raised.value.rows.tolist() == [False, True]
    assert "555" not in str(raised.value)


@pytest.mark.parametrize(
    ("table", "path", "message"),
    [
        (documents_of({"email": "a"}), "emial", "Did you mean 'email'"),
        (documents_of({"u": {"mail": "a"}}, {"u": None}), "u.email", "matches nothing in any row"),
        (documents_of({"u": {"email": "a"}}, {"u": {"Email": "b"}}), "u.email", "'u.Email' is another spelling"),
        (documents_of({"u": [{"a": {"é": 1}, "A": {"É": 2}}]}), "u[*].a.é", "is another spelling"),
        (typed(u=[{"email": "a", "EMAIL": "b"}]), "u.email", "'u.EMAIL' is another spelling"),
        (documents_of({"u": {"email": "a"}}, {"u.email": "b"}), "u.email", "column 'u.email' is another spelling"),
        (documents_of({"u": {"list": [{"a": 1}]}}), "u.lsit[*].a", "matches nothing in any row"),
        (documents_of({"email": "a"}, {"Email": "b"}), "email", "'Email' is another spelling of 'email'"),
        (typed(u=[{"email": "a"}]), "u.emial", "Did you mean 'email'"),
        (typed(u=[[{"email": "a"}]]), "u.email", "matches nothing"),
        (typed(u=['{"email": "a"}']), "u.email", "matches nothing"),
        (typed(u=pa.array([{"a": "1"}], pa.map_(pa.string(), pa.string()))), "u.b", "matches nothing in any row"),
        (typed(u=[[1, 2]]), "u[0]", "in all of them"),
    ],
)
def test_a_field_never_stays_in_clear_silently(table, path, message):
    with pytest.raises(JobError, match=message):
        sealed(table, path)


def test_a_path_may_be_null_rare_or_optional():
    table = documents_of({"u": {"x": 1}, "v": []}, {"u": {"email": None}, "v": None})
    assert sealed(table, "u.email", "v[*].phone")[1].equals(table[1])
    assert sealed(table, "u.fax", "absent", optional=True)[1].equals(table[1])


@pytest.mark.parametrize("tag", ["primary_key", "delta"])
@pytest.mark.parametrize("path", ["u", "u.id", "u.*"])
def test_a_key_or_delta_field_is_not_encrypted(tag, path):
    schema, batch = typed(u=[{"id": 1}])
    with pytest.raises(JobError, match=f"'u.id' is a {tag.replace('_', ' ')} field"):
        sealed((replace(schema, **{tag: (("u", "id"),)}), batch), path)


@pytest.mark.parametrize(("first", "second"), [("u", "u"), ("u.a", "u"), ("u.*", "u.a"), ("u", "u.a")])
def test_nothing_is_encrypted_twice(first, second):
    with pytest.raises(JobError, match="encrypted twice"):
        sealed(sealed(documents_of({"u": {"a": 1}}), first), second)


def test_a_wrong_key_or_a_changed_value_is_refused():
    table = sealed(typed(email=["a", "b", "c"]), "email")
    with pytest.raises(JobError, match="'email' cannot be decrypted: connection 'other_id' lacks the key 'k'"):
        opened(table, keys="other_id")
    with pytest.raises(BadRows, match="the key is wrong, or the value was altered"):
        opened(table, keys="same_id")
    first, second, third = table[1]["email"].to_pylist()
    with pytest.raises(BadRows, match="field 'email'") as raised:
        opened((table[0], pa.record_batch({"email": [first, second, third[:10] + second[10:]]})))
    assert raised.value.rows.tolist() == [False, True]


@pytest.mark.parametrize(
    ("fields", "codec", "message"),
    [
        (["clear"], None, "name its 'codec'"),
        (["u"], "enc_basic", "with aes_gcm, not enc_basic"),
        (["u.a"], None, "as part of 'u'"),
    ],
)
def test_decrypt_refuses_what_the_tags_contradict(fields, codec, message):
    with pytest.raises(JobError, match=message):
        opened(sealed(documents_of({"u": {"a": 1}, "clear": 1}), "u"), *fields, codec=codec)


def test_decrypt_needs_something_to_decrypt():
    with pytest.raises(JobError, match="No field is tagged"):
        opened(typed(a=["x"]))


def test_both_spellings_of_a_key_may_be_listed_and_a_twin_that_hides_nothing_need_not_be():
    rows = {"u": {"a": {"pin": "secret"}}}, {"u": {"a": {"PIN": "secret"}, "A": {"name": "x"}}}
    _, batch = sealed(documents_of(*rows), "u.a.pin", "u.a.PIN")
    assert [text.count("md1:") for text in batch["u"].to_pylist()] == [1, 1]
    assert "secret" not in str(batch["u"].to_pylist())
