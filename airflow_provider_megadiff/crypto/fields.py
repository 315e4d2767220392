"""Encrypt, decrypt and hash the values at a path. Every kind of column is converted to canonical text and back."""

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.crypto.codecs import is_for_exchange, make_cipher
from airflow_provider_megadiff.crypto.hashing import Hasher
from airflow_provider_megadiff.crypto.keyring import Keyring
from airflow_provider_megadiff.crypto.tags import add_encryption, remove_encryption
from airflow_provider_megadiff.errors import error_context
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Transform
from airflow_provider_megadiff.values.bad_rows import BadRows, reject_rows
from airflow_provider_megadiff.values.fields import FieldRef
from airflow_provider_megadiff.values.json import canonical, documents, marks
from airflow_provider_megadiff.values.json.documents import JsonType, json_types
from airflow_provider_megadiff.values.json.from_arrow import column_texts
from airflow_provider_megadiff.values.parse.nested import from_texts
from airflow_provider_megadiff.values.schema import Column, ColumnKind, Encryption
from airflow_provider_megadiff.values.types import is_binary, is_number

_SIMPLE_TEXT = r'"[^"\\\x00-\x1f]*"|-?[1-9][0-9]{0,30}'


def encrypt_field(column: Column, tag: Encryption, array: pa.Array, keyring: Keyring) -> pa.Array:
    """Encrypt one field. `add_encryption` describes the resulting column."""
    cipher = make_cipher(tag.codec, keyring)

    def encrypt(texts: pa.Array) -> pa.Array:
        texts = canonical.content(texts) if is_for_exchange(tag.codec) else texts
        return arrays.concat('"', arrays.update(texts, arrays.present(texts), cipher.encrypt), '"')

    cause = f"it holds a lone surrogate, which {tag.codec} cannot store. Fix the text, or use aes_gcm."
    return _rewrite_field(column, tag, array, encrypt, add_encryption(column, tag), cause)


def decrypt_field(column: Column, tag: Encryption, array: pa.Array, keyring: Keyring) -> pa.Array:
    """Decrypt one field. `remove_encryption` describes the resulting column."""
    cipher = make_cipher(tag.codec, keyring)

    def decrypt(texts: pa.Array) -> pa.Array:
        strings = canonical.content(texts)
        with error_context(f"The field {FieldRef(column, tag.path).name!r} cannot be decrypted"):
            plain = arrays.update(strings, arrays.present(strings), cipher.decrypt)
        if is_for_exchange(tag.codec) and not pa.types.is_nested(tag.plain_type):
            return _content_to_json(plain, tag.plain_type)
        return arrays.update(plain, ~arrays.matching(plain, _SIMPLE_TEXT), canonical.read_json)

    cause = (
        f"it does not decrypt as {tag.codec} with {keyring.label}. Either the key is wrong, or the value was altered "
        "or never encrypted. Use the keyring that encrypted it, or restore the data."
    )
    return _rewrite_field(column, tag, array, decrypt, remove_encryption(column, tag), cause)


def hash_field(column: Column, leaf: Encryption, array: pa.Array, hasher: Hasher, to: Column) -> pa.Array:
    """Hash the values that `leaf` describes, and convert the result to the column `to`."""

    def hash_values(texts: pa.Array) -> pa.Array:
        return hasher.hash(marks.mark_bytes(texts) if is_binary(leaf.plain_type) else texts)

    return _rewrite_field(column, leaf, array, hash_values, to, "the column's type cannot hold the hash.")


def _content_to_json(contents: pa.Array, plain_type: pa.DataType) -> pa.Array:
    if is_number(plain_type) or pa.types.is_boolean(plain_type):
        return canonical.read_json(contents)
    return canonical.quote(contents)


def _rewrite_field(
    column: Column, tag: Encryption, array: pa.Array, change: Transform, to: Column, cause: str
) -> pa.Array:
    """Apply `change` to the values of a field, and convert the result to the column `to`.

    `change` receives no nulls. Where it returns null, the row is rejected with `cause`.
    """
    causes = {}

    def change_values(texts: pa.Array) -> pa.Array:
        texts = arrays.update(texts, json_types(texts) != JsonType.NULL, change)
        if texts.null_count:
            causes[marks.REFUSED] = cause
        return texts.fill_null(marks.REFUSED)

    def mark_blocked(texts: pa.Array) -> pa.Array:
        causes[marks.UNREACHABLE] = (
            "the path runs into a value of another shape, such as a list or a string where it expects a map. "
            "Fix the path ([*] enters a list), or name the enclosing field."
        )
        return pa.repeat(marks.UNREACHABLE, len(texts))

    name = FieldRef(column, tag.path).name
    texts = documents.rewrite(column_texts(column, array), tag.path, change_values, mark_blocked)
    for mark, found in causes.items():
        raise BadRows(arrays.to_flags(pc.match_substring(texts, mark)), name, found)
    if to.kind is ColumnKind.DOCUMENT:
        return documents.nulls_as_absent(texts)
    typed, invalid = from_texts(texts, to.type)
    reject_rows(invalid, name, cause)
    return typed
