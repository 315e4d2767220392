"""The four codecs, against known answers and against `cryptography` used directly."""

import base64
import json

import pyarrow as pa
import pytest
from cryptography.hazmat.primitives import padding
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from hypothesis import given, settings, strategies as st

from airflow_provider_megadiff.crypto import cipher
from airflow_provider_megadiff.crypto.codecs import make_cipher
from airflow_provider_megadiff.crypto.keyring import Keyring, parse_keyring
from airflow_provider_megadiff.errors import JobError
from tests.support.conformance import conformance_file

CODECS = ["aes_gcm", "aes_rotating", "enc_basic", "enc_strong"]
KEYRING = Keyring("keys", "b", {"a": b"a" * 32, "b": b"b" * 32}, {1: b"1" * 16, 23: b"2" * 16}, ("new", "old"))


@pytest.fixture(scope="module")
def vectors():
    return json.loads(conformance_file("dil/encryption_vectors.json").read_text("utf-8"))


def sealed(codec, texts, keyring=KEYRING):
    return make_cipher(codec, keyring).encrypt(pa.array(texts, pa.string())).to_pylist()


def opened(codec, ciphertexts, keyring=KEYRING):
    return make_cipher(codec, keyring).decrypt(pa.array(ciphertexts, pa.string())).to_pylist()


@pytest.mark.parametrize("codec", ["enc_basic", "enc_strong"])
def test_password_ciphers_give_and_open_the_known_answers(codec, vectors, monkeypatch):
    for vector in vectors[codec]:
        keyring = parse_keyring(vector["password"] + "\n", "key")
        monkeypatch.setattr(cipher, "urandom", lambda _, salt=vector["salt_hex"]: bytes.fromhex(salt))
        assert sealed(codec, [vector["plaintext"]], keyring) == [vector["ciphertext"]]
        assert opened(codec, [vector["ciphertext"]], keyring) == [vector["plaintext"]]


def test_aes_rotating_gives_the_known_answers(vectors, monkeypatch):
    for vector in vectors["aes_rotating"]:
        key = bytes.fromhex(vector["key_hex"])
        # The IV is the encipherment of the random block.
        block = Cipher(algorithms.AES(key), modes.ECB()).decryptor().update(bytes.fromhex(vector["iv_hex"]))
        monkeypatch.setattr(cipher, "urandom", lambda _, block=block: block)
        keyring = Keyring("keys", keystore={vector["key_id"]: key})
        assert sealed("aes_rotating", [vector["plaintext"]], keyring) == [vector["ciphertext"]]


@pytest.mark.parametrize("encoding", ["hex", "base64"])
def test_a_keystore_opens_the_known_answers(encoding, vectors):
    keyring = parse_keyring(json.dumps(vectors["keystore"][encoding]), "keys")
    assert sorted(keyring.keystore) == [1, 17, 9999]
    ciphertexts, texts = zip(*((v["ciphertext"], v["plaintext"]) for v in vectors["aes_rotating"]), strict=True)
    assert opened("aes_rotating", ciphertexts, keyring) == list(texts)


def test_the_known_failures_do_not_open(vectors):
    for vector in vectors["must_fail"]:
        keyring = parse_keyring(vector.get("password") or json.dumps(vectors["keystore"]["hex"]), "keys")
        if vector["error"].startswith("key id n"):
            with pytest.raises(JobError, match=f"lacks the key {vector['ciphertext'][:4]}"):
                opened(vector["format"], [vector["ciphertext"]], keyring)
        else:
            assert opened(vector["format"], [vector["ciphertext"]], keyring) == [None]


def test_aes_gcm_is_plain_aes_gcm_under_the_active_key():
    texts = ["x" * length for length in range(40)] * 2
    parts = [ciphertext.split(":") for ciphertext in sealed("aes_gcm", texts)]
    assert {(version, key_id) for version, key_id, _ in parts} == {("md1", "b")}
    bodies = [base64.b64decode(body, validate=True) for _, _, body in parts]
    assert [AESGCM(b"b" * 32).decrypt(body[:12], body[12:], None).decode() for body in bodies] == texts
    assert len({body[:12] for body in bodies}) == len(texts)


def test_each_aes_rotating_value_opens_on_its_own():
    texts = ["x" * length for length in range(40)] * 2
    ciphertexts = sealed("aes_rotating", texts)
    for text, ciphertext in zip(texts, ciphertexts, strict=True):
        key, iv = KEYRING.keystore[int(ciphertext[:4])], base64.b64decode(ciphertext[7:31])
        padded = Cipher(algorithms.AES(key), modes.CBC(iv)).decryptor().update(base64.b64decode(ciphertext[31:]))
        unpadder = padding.PKCS7(128).unpadder()
        assert (unpadder.update(padded) + unpadder.finalize()).decode() == text
    assert {ciphertext[:7] for ciphertext in ciphertexts} == {"0001024", "0023024"}
    assert len({ciphertext[7:31] for ciphertext in ciphertexts}) == len(texts)


def test_an_earlier_password_still_opens():
    earlier = sealed("enc_basic", ["a", "b"], Keyring("keys", passwords=("old",)))
    assert opened("enc_basic", earlier) == ["a", "b"]


@given(st.lists(st.binary(max_size=9)))
def test_base64_of_many_values_is_that_of_each(values):
    encoded = cipher.to_base64(values)
    assert encoded.to_pylist() == [base64.b64encode(value).decode() for value in values]
    assert cipher.from_base64(encoded) == values
    assert cipher.from_base64(encoded[1:]) == values[1:]


@pytest.mark.parametrize("codec", CODECS)
@settings(max_examples=15)
@given(texts=st.lists(st.text(), max_size=4))
def test_any_text_comes_back(codec, texts):
    keyring = Keyring("keys", KEYRING.active, KEYRING.keys, KEYRING.keystore, ("only",))
    assert opened(codec, sealed(codec, texts, keyring), keyring) == texts


def test_no_change_to_an_aes_gcm_ciphertext_goes_unnoticed():
    [good] = sealed("aes_gcm", ['"ann@example.com"'])
    changed = {good[:at] + char + good[at + 1 :] for at in range(6, len(good)) for char in "AB/=:é"}
    changed |= {good[:at] for at in range(len(good))} | {good + "\n", " " + good, good + "AAAA", "md1:a" + good[5:]}
    assert set(opened("aes_gcm", sorted(changed - {good}))) == {None}


@pytest.mark.parametrize("codec", CODECS)
@given(data=st.data())
def test_a_mangled_ciphertext_harms_no_neighbour(codec, data):
    keyring = Keyring("keys", KEYRING.active, KEYRING.keys, KEYRING.keystore, ("only",))
    [good] = sealed(codec, ["a value of two blocks"], keyring)
    start, end = sorted(data.draw(st.tuples(*[st.integers(0, len(good))] * 2)))
    mangled = good[:start] + data.draw(st.text("AQ=/+:()0é\n", max_size=5)) + good[end:]
    try:
        _, after = opened(codec, [mangled, good], keyring)
    except JobError as error:
        after = "lacks the key" in str(error) and "a value of two blocks"
    assert after == "a value of two blocks"


@pytest.mark.parametrize("codec", CODECS)
def test_a_keyring_of_another_sort_is_refused(codec):
    with pytest.raises(JobError, match=r"empty\.json holds no"):
        make_cipher(codec, Keyring("empty.json"))
