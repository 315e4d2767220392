"""Convert JSON text to canonical text, a whole array at a time. Unusual values are left to `reference`."""

import json
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.spec.limits import MAX_DEPTH
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.arrays import Bytes, Flags, Indices, Transform
from airflow_provider_megadiff.values.json import reference
from airflow_provider_megadiff.values.json.documents import (
    BACKSLASH,
    OPENER,
    QUOTE,
    WHITE_SPACE,
    JsonType,
    Members,
    json_types,
    outside_strings,
)
from airflow_provider_megadiff.values.json.numbers import number_changes
from airflow_provider_megadiff.values.json.shapes import Fillers, Scalars, Shapes, find_repeats
from airflow_provider_megadiff.values.json.tokens import Tokens, splice

_ZERO, _MINUS, _SPACE, _U, _SLASH = b"0- u/"
_CHECKER = msgspec.json.Decoder(msgspec.Raw)


def quote(strings: pa.Array) -> pa.Array:
    """Return the canonical text of strings."""
    data, _ = arrays.text_bytes(strings)
    special = np.unique(data[(data < _SPACE) | (data == QUOTE) | (data == BACKSLASH)])
    for char in map(chr, special[::-1]):  # the backslash comes first, so no escape is escaped again
        strings = pc.replace_substring(strings, char, reference.string(char)[1:-1])
    return arrays.concat('"', strings, '"')


def content(texts: pa.Array) -> pa.Array:
    """Unquote strings, and leave other values as they are. A lone surrogate gives null: UTF-8 cannot hold it."""
    return arrays.update(texts, json_types(texts) == JsonType.STRING, _unquote)


def _unquote(texts: pa.Array) -> pa.Array:
    inner = pc.binary_slice(texts.view(pa.binary()), 1, -1).view(pa.string())
    return arrays.update(inner, _has_escape(inner), lambda escaped: arrays.each(escaped, _unescape))


def _unescape(inner: str) -> bytes | None:
    try:
        return str(json.loads(f'"{inner}"')).encode()
    except UnicodeEncodeError:
        return None


def _has_escape(texts: pa.Array) -> Flags:
    data, offsets = arrays.text_bytes(texts)
    return arrays.rows_containing(data == BACKSLASH, offsets)


def numbers(texts: pa.Array) -> pa.Array:
    """Return the canonical text of numbers that are in JSON's syntax."""
    return arrays.update_all(texts, number_changes(texts))


def compact(texts: pa.Array) -> pa.Array:
    """Remove the white space between the tokens of well-formed JSON."""
    data, offsets = arrays.text_bytes(texts)
    blank = _find_white_space(data)
    if not blank.any():
        return texts
    dropped = np.searchsorted(np.flatnonzero(blank), offsets)
    return arrays.keep(arrays.from_bytes(data.compress(~blank), offsets - dropped), arrays.present(texts))


def _find_white_space(data: Bytes) -> Flags:
    blank = data <= _SPACE
    return blank & outside_strings(data) if blank.any() else blank


def canonicalise(texts: pa.Array, *, sort_keys: bool = True) -> pa.Array:
    """Return the canonical text of well-formed JSON. For text that may be malformed, use `read_json`."""
    texts = pc.ascii_trim(texts, WHITE_SPACE)
    types = json_types(texts)
    changes = (
        (types == JsonType.NUMBER, numbers),
        (types == JsonType.STRING, _canonical_strings),
        (types >= JsonType.LIST, partial(_canonical_containers, sort_keys=sort_keys)),
    )
    return arrays.update_all(texts, changes)


def _canonical_containers(containers: pa.Array, *, sort_keys: bool) -> pa.Array:
    rewrite = partial(_rewrite_containers, sort_keys=sort_keys)
    if found := _separate(containers, rewrite):
        shapes, fillers = found
        return shapes.rewrite(rewrite, fillers)
    return rewrite(containers)


def fields(maps: pa.Array) -> Members:
    """Split well-formed JSON maps into canonical members, in the order written. The last of a repeated key wins.

    The keys may be dictionary-encoded, in the order first seen.
    """
    if found := _separate(maps, partial(_rewrite_containers, sort_keys=True)):
        shapes, fillers = found
        return shapes.split(_split_maps, fillers)
    return _split_maps(maps)


def _separate(containers: pa.Array, rewrite: Transform) -> tuple[Shapes, Fillers] | None:
    """Separate lists and maps into shapes and canonical fillers. Return None unless the shapes repeat enough to pay.

    Where lists have to be fillers too, `rewrite` makes the shapes of their items canonical.
    """
    found = find_repeats(containers)
    # Only the whole text can tell whether a value is too deep, since the deepest items may be in the shallowest list.
    if found is None or sum(part.depth for part in found.parts) > MAX_DEPTH:
        return None
    if any(part.has_hole_for_key for part in found.parts):
        return _separate(compact(containers), rewrite)
    fillers = canonical_fillers(found.scalars)
    return found.parts[0], found.cut.rewrite_items(rewrite, fillers) if found.cut else fillers


def canonical_fillers(scalars: Scalars) -> Fillers:
    """Return the canonical text of scalars. Only those that may change are copied."""
    fillers = scalars.as_fillers()
    found = np.flatnonzero(_starts_a_number(scalars.first_bytes))
    written = scalars.take(found)
    for where, change in number_changes(written):
        if where.any():
            fillers = fillers.put(found[where], change(arrays.select(written, where)))
    escaped = scalars.find_holders(_find_rewritten_escapes(scalars.data))
    return fillers.put(escaped, _reescape(scalars.take(escaped))) if len(escaped) else fillers


def _starts_a_number(first_bytes: Bytes) -> Flags:
    starts: Flags = (first_bytes - np.uint8(_ZERO) <= 9) | (first_bytes == _MINUS)
    return starts


def _split_maps(maps: pa.Array) -> Members:
    tokens, order = _canonical_tokens(_drop_white_space(maps))
    outer = tokens.siblings[: np.count_nonzero(tokens.levels == 1)]
    order[: len(outer)] = np.arange(len(outer))
    own = np.flatnonzero(tokens.value_starts.take(outer) > tokens.bounds.take(outer) + 1)
    members = outer.take(own)
    values = arrays.slices(
        tokens.reorder(order), tokens.value_starts.take(members), tokens.bounds.take(outer.take(own + 1))
    )
    parents = np.cumsum(tokens.marks.take(outer) == OPENER, dtype=np.int32).take(own) - 1
    return Members(len(maps), parents, values, tokens.keys(members))


def read_json(strings: pa.Array) -> pa.Array:
    """Return the canonical text of each string that is JSON, and null for the others."""
    return canonicalise(arrays.each(strings, _check_json))


def _check_json(text: str) -> str | None:
    try:
        _CHECKER.decode(text)
    except (msgspec.DecodeError, RecursionError):
        try:  # msgspec is quick, but refuses NaN and lone surrogates
            return reference.canonical(text)
        except json.JSONDecodeError:
            return None
    return text


def _canonical_strings(texts: pa.Array) -> pa.Array:
    return arrays.update(texts, _has_escape(texts), _reescape)


def _reescape(texts: pa.Array) -> pa.Array:
    listed = pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), ",")[0].as_buffer()
    try:
        return quote(pa.array(msgspec.json.decode(b"".join([b"[", listed, b"]"])), pa.string()))
    except msgspec.DecodeError:  # a lone surrogate
        return arrays.each(texts, reference.canonical)


def _rewrite_containers(containers: pa.Array, *, sort_keys: bool) -> pa.Array:
    """Make lists and maps canonical, token by token."""
    tokens, order = _canonical_tokens(_drop_white_space(containers))
    starts = tokens.bounds[:-1][(tokens.levels == 1) & ((tokens.marks | 32) == OPENER)]
    return arrays.from_bytes(tokens.reorder(order) if sort_keys else tokens.data, np.append(starts, len(tokens.data)))


def _drop_white_space(containers: pa.Array) -> Bytes:
    data, _ = arrays.text_bytes(containers)
    blank = _find_white_space(data)
    return data.compress(~blank) if blank.any() else data


def _canonical_tokens(data: Bytes) -> tuple[Tokens, Indices]:
    """Make the scalars of compact lists and maps canonical, and drop repeated keys.

    Returns:
        The tokens, and the order that sorts their members by key.
    """
    tokens = Tokens.of(_with_canonical_strings(data))
    if tokens.levels.max(initial=0) > MAX_DEPTH:
        raise reference.depth_error()
    # Where a token holds no scalar, this is the next one's mark.
    first_bytes = tokens.data.take(tokens.value_starts, mode="clip")
    number_tokens = np.flatnonzero(_starts_a_number(first_bytes))
    written = tokens.scalars(number_tokens)
    wanted = numbers(written)
    if wanted is not written:
        changed = np.flatnonzero(~arrays.same(written, wanted))
        tokens = tokens.with_scalars(number_tokens.take(changed), wanted.take(changed))
    order, repeated = tokens.key_order(_rank_keys(tokens.keys(tokens.keyed)))
    return _canonical_tokens(tokens.drop_members(repeated)) if len(repeated) else (tokens, order)


def _find_rewritten_escapes(data: Bytes) -> Indices:
    """Return the position of each `\\u` and `\\/`, the only escapes that may not be canonical."""
    escapes = np.flatnonzero(data == BACKSLASH)
    escaped = data.take(escapes + 1)
    return escapes.compress((escaped == _U) | (escaped == _SLASH))


def _with_canonical_strings(data: Bytes) -> Bytes:
    escapes = _find_rewritten_escapes(data)
    if not len(escapes):
        return data
    outside = outside_strings(data)
    quotes = np.flatnonzero(outside[1:] != outside[:-1]) + 1
    closing = np.unique(np.searchsorted(quotes, escapes))
    starts, ends = quotes.take(closing - 1), quotes.take(closing) + 1
    return splice(data, starts, ends, _reescape(arrays.slices(data, starts, ends)))


def sort_by_key(members: Members) -> Members:
    """Sort the members of maps by the code points of their keys. The last of a repeated key wins."""
    keys = _canonical_strings(members.keys)
    slots = members.parents.astype(np.int64) << 32 | _rank_keys(keys)
    order = np.argsort(slots, kind="stable")
    return replace(members, keys=keys).take(order[np.diff(slots.take(order), append=-1) != 0])


def _rank_keys(keys: pa.Array) -> Indices:
    """Return the rank of each key among the distinct keys, from 1."""
    encoded = pc.dictionary_encode(keys)
    distinct = encoded.dictionary
    if _has_escape(distinct).any():
        names = arrays.each(distinct, lambda key: json.loads(key).encode(errors="surrogatepass"), pa.binary())
    else:
        names = _unquote(distinct)
    # UTF-8 bytes sort as their code points do.
    ranks: Indices = pc.rank(names, tiebreaker="dense").to_numpy().astype(np.int32).take(encoded.indices.to_numpy())
    return ranks
