"""Key files of the three sorts, and `keygen`."""

import json
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, strategies as st

from airflow_provider_megadiff.crypto.keyring import keygen, load_keyring, parse_keyring
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.access import KeyringAccess, no_connections
from airflow_provider_megadiff.spec.steps import KeyringRef


def load(path):
    return load_keyring(KeyringRef(path=path), no_connections)


def test_keygen_makes_a_private_keyring_and_then_rotates_it(tmp_path):
    file = tmp_path / "new" / "keys.json"
    first = keygen(file)
    before = load(file)
    second = keygen(file)
    after = load(file)
    assert (before.active, after.active, list(after.keys)) == (first, second, [first, second])
    assert after.keys[first] == before.keys[first] != after.keys[second]
    assert file.stat().st_mode & 0o777 == 0o600
    assert os.listdir(file.parent) == ["keys.json"]


def test_keygen_at_once_loses_no_key(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        made = set(pool.map(keygen, [tmp_path / "keys.json"] * 12))
    assert set(load(tmp_path / "keys.json").keys) == made
    assert len(made) == 12


def test_a_failed_keygen_leaves_the_keyring_whole(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    first = keygen(tmp_path / "keys.json")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(JobError, match="cannot write the keyring: No space"):
        keygen(tmp_path / "keys.json")
    assert list(load(tmp_path / "keys.json").keys) == [first]
    assert os.listdir(tmp_path) == ["keys.json"]


def test_keygen_follows_a_link_and_keeps_the_other_codecs_keys(tmp_path):
    file, link = tmp_path / "keys.json", tmp_path / "link.json"
    keygen(file)
    file.write_text(json.dumps(json.loads(file.read_text()) | {"keystore": {"7": "ab" * 16}, "passwords": ["pw"]}))
    link.symlink_to(file)
    keygen(link)
    keyring = load(file)
    assert (len(keyring.keys), keyring.keystore, keyring.passwords) == (2, {7: b"\xab" * 16}, ("pw",))


@pytest.mark.parametrize("text", ["a password\n", '{"0001": "000102030405060708090a0b0c0d0e0f"}', '{"format": 1, "ke'])
def test_keygen_overwrites_no_other_file(text, tmp_path):
    (tmp_path / "other").write_text(text)
    with pytest.raises(JobError, match=r"not a megadiff keyring|damaged"):
        keygen(tmp_path / "other")
    assert (tmp_path / "other").read_text() == text


def test_a_password_file_brings_its_earlier_passwords(tmp_path):
    for name, text in {"key": "\ufeffnew \r\nignored", "key.1": "old\n", "key.3": "after a gap"}.items():
        (tmp_path / name).write_text(text, "utf-8")
    assert load(tmp_path / "key").passwords == ("new ", "old")


def test_a_keyring_comes_from_a_connection_and_never_shows_its_keys(tmp_path):
    keygen(tmp_path / "keys.json")
    keyring = load_keyring(KeyringRef(conn_id="keys"), lambda *_: KeyringAccess((tmp_path / "keys.json").read_text()))
    assert pickle.loads(pickle.dumps(keyring)).keys == load(tmp_path / "keys.json").keys
    assert repr(keyring) == f"""Keyring(label="connection 'keys'", active='{keyring.active}')"""


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no key"),
        ("pässword".encode(), "printable ASCII"),
        (b"\xce\xce\xce\xce\0\0\0\2", "JCEKS"),
        (b'{"format": 2}', "Upgrade megadiff"),
        (b'{"format": 1, "active": "a", "keys": {"a": "c2VjcmV0"}}', "32 bytes"),
        (b'{"format": 1, "active": "a", "keys": {"a": "c2VjcmV0', "not valid JSON"),
        (b'{"1": "c2VjcmV0", "1": "c2VjcmV0"}', "a name twice"),
        pytest.param(b"x" * 2**23, "too large", id="huge"),
    ],
)
def test_a_bad_key_file_is_refused_without_its_content(content, message, tmp_path):
    (tmp_path / "keys").write_bytes(content)
    with pytest.raises(JobError, match=message) as raised:
        load(tmp_path / "keys")
    assert "c2VjcmV0" not in str(raised.value)


def test_a_missing_or_remote_key_file_names_the_cure(tmp_path):
    with pytest.raises(JobError, match="megadiff keygen"):
        load(tmp_path / "absent.json")
    with pytest.raises(JobError, match="conn_id"):
        load("memory://keys.json")
    with pytest.raises(JobError, match="a path cannot hold"):
        load("keys\0.json")


_KEY = "A" * 43 + "="
_ANYTHING = st.recursive(
    st.sampled_from([None, True, 1, "a", "é", _KEY, "ab" * 16]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", "1", ":"]), inner, max_size=2),
    max_leaves=3,
)


@given(st.dictionaries(st.sampled_from(["format", "active", "keys", "keystore", "passwords"]), _ANYTHING, max_size=2))
def test_any_damage_gives_a_sound_keyring_or_a_job_error(damage):
    try:
        keyring = parse_keyring(json.dumps({"format": 1, "active": "a", "keys": {"a": _KEY}} | damage), "keys")
    except JobError:
        return
    assert len(keyring.keys[keyring.active]) == 32
