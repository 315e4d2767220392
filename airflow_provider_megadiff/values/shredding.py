"""A document column as ordinary records, lists and scalars, and back to the very same text."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json import canonical, documents
from airflow_provider_megadiff.values.json.documents import JsonType, Members, json_types
from airflow_provider_megadiff.values.json.from_arrow import render
from airflow_provider_megadiff.values.nested import items_of
from airflow_provider_megadiff.values.paths import Path, Wildcard
from airflow_provider_megadiff.values.types import is_list


@dataclass(frozen=True)
class Shredding:
    """A type that holds every value of a document column. Where it is JSON, the value stays canonical text."""

    type: pa.DataType
    optional: frozenset[Path] = frozenset()
    """The struct fields in which a null stands for an absent member."""

    def typed(self, texts: pa.Array) -> pa.Array:
        """Store texts that the layout was inferred from."""
        return _typed(texts, self.type)

    def texts(self, values: pa.Array) -> pa.Array:
        return self._texts(values, ())

    def _texts(self, values: pa.Array, path: Path) -> pa.Array:
        if isinstance(values.type, pa.JsonType):
            return values.storage
        if not pa.types.is_nested(values.type):
            return render(values)
        valid = arrays.present(values)
        values = arrays.select(values, valid)
        if pa.types.is_struct(values.type):
            children = zip(values.type.names, values.flatten(), strict=True)
            fields = {name: self._members(child, (*path, name)) for name, child in children}
            return arrays.spread(documents.objects(fields, len(values)), valid)
        offsets, items = items_of(values)
        parents = np.repeat(np.arange(len(values)), np.diff(offsets))
        if is_list(values.type):
            members = Members(len(values), parents, self._members(items, (*path, Wildcard.ITEM)))
        else:
            keys, items = items.flatten()
            members = Members(len(values), parents, self._members(items, (*path, Wildcard.KEY)), canonical.quote(keys))
            members = canonical.sort_by_key(members)
        return arrays.spread(members.join(), valid)

    def _members(self, values: pa.Array, path: Path) -> pa.Array:
        texts = self._texts(values, path)
        return texts if path in self.optional else texts.fill_null("null")


def _by_key(members: Members) -> dict[str, pa.Array]:
    """For each key in some maps, every map's value. It is absent where a map lacks the key."""
    encoded = pc.dictionary_encode(members.keys)
    slots = np.full((len(encoded.dictionary), members.containers), -1, np.int32)
    slots[encoded.indices.to_numpy(), members.parents] = np.arange(len(members.parents))
    names = canonical.content(encoded.dictionary).to_pylist()
    return {name: members.values.take(pa.array(slot, mask=slot < 0)) for name, slot in zip(names, slots, strict=True)}


def _typed(texts: pa.Array, to: pa.DataType) -> pa.Array:
    if isinstance(to, pa.JsonType):
        return to.wrap_array(texts)
    given = json_types(texts) > JsonType.NULL
    if not pa.types.is_nested(to):
        return canonical.content(arrays.keep(texts, given)).cast(to)
    members = documents.split(arrays.select(texts, given), JsonType.LIST if is_list(to) else JsonType.MAP)
    if pa.types.is_struct(to):
        found, absent = _by_key(members), pa.nulls(members.containers, pa.string())
        values = pa.StructArray.from_arrays([_typed(found.get(f.name, absent), f.type) for f in to], type=to)
    elif is_list(to):
        values = pa.ListArray.from_arrays(members.offsets, _typed(members.values, to.value_type), to)
    else:
        keys, items = canonical.content(members.keys), _typed(members.values, to.item_type)
        values = pa.MapArray.from_arrays(members.offsets, keys, items, to)
    return arrays.spread(values, given)
