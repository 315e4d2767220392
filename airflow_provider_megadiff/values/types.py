"""Arrow types: the plain ones that batches use, and the ways into nested ones."""

from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.values.arrays import offsets_of
from airflow_provider_megadiff.values.paths import Path, Segment, Wildcard, overlap


def is_list(data_type: pa.DataType) -> bool:
    return isinstance(
        data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
    ) and not pa.types.is_map(data_type)


def is_binary(data_type: pa.DataType) -> bool:
    return bool(data_type == pa.binary() or pa.types.is_fixed_size_binary(data_type))


def is_number(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(data_type) or pa.types.is_floating(data_type) or pa.types.is_decimal(data_type))


def children(data_type: pa.DataType) -> dict[Segment, pa.DataType]:
    """The types one step inside a struct, list or map."""
    if pa.types.is_struct(data_type):
        return {field.name: field.type for field in data_type}
    if pa.types.is_map(data_type):
        return {Wildcard.KEY: data_type.item_type}
    return {Wildcard.ITEM: data_type.value_type} if is_list(data_type) else {}


def map_children(data_type: pa.DataType, change: Callable[[Segment, pa.DataType], pa.DataType]) -> pa.DataType:
    """A struct, list or map with other types inside it. Any other type comes back as it is."""
    inner = {step: change(step, child) for step, child in children(data_type).items()}
    if pa.types.is_struct(data_type):
        return pa.struct(inner.items())
    if pa.types.is_map(data_type):
        return pa.map_(plain_type(data_type.key_type), inner[Wildcard.KEY])
    return pa.list_(inner[Wildcard.ITEM]) if is_list(data_type) else data_type


def walk(data_type: pa.DataType, path: Path = ()) -> Iterator[tuple[Path, pa.DataType]]:
    """The type itself, and every type inside it, each with its path."""
    yield path, data_type
    for step, child in children(data_type).items():
        yield from walk(child, (*path, step))


def types_at(data_type: pa.DataType, path: Path) -> list[pa.DataType]:
    """The types that a path can lead to. Inside JSON or a union, any path may lead somewhere."""
    if not path or isinstance(data_type, pa.JsonType | pa.UnionType):
        return [data_type]
    return [
        found
        for step, child in children(data_type).items()
        if overlap(path[:1], (step,))
        for found in types_at(child, path[1:])
    ]


_PLAIN = {
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.bool8(): pa.bool_(),
}


def plain_type(data_type: pa.DataType) -> pa.DataType:
    """The one type that stands for all of Arrow's layouts of the same values."""
    if isinstance(data_type, pa.JsonType):
        return pa.json_()
    if isinstance(data_type, pa.DictionaryType | pa.RunEndEncodedType):
        return plain_type(data_type.value_type)
    if isinstance(data_type, pa.BaseExtensionType) and not isinstance(data_type, pa.UuidType | pa.Bool8Type):
        return plain_type(data_type.storage_type)
    if isinstance(data_type, pa.Decimal32Type | pa.Decimal64Type | pa.Decimal256Type) and data_type.precision <= 38:
        return pa.decimal128(data_type.precision, data_type.scale)
    if pa.types.is_nested(data_type):
        return map_children(data_type, lambda _, child: plain_type(child))
    return _PLAIN.get(data_type, data_type)


def plain(array: pa.Array, to: pa.DataType | None = None) -> pa.Array:
    """The same values in their plain type, or in a wider one that `union_types` gave."""
    to = plain_type(array.type) if to is None else to
    if array.type == to:
        return array
    if array.type == pa.null():
        return pa.nulls(len(array), to)
    if isinstance(array, pa.RunEndEncodedArray):
        return plain(pc.run_end_decode(array), to)
    if isinstance(array, pa.DictionaryArray):
        return plain(array.dictionary, to).take(array.indices)
    if isinstance(array, pa.ExtensionArray) and pa.types.is_nested(to):
        return plain(array.storage, to)
    return _rebuilt(array, to) if pa.types.is_nested(to) else array.cast(to)


def _rebuilt(array: pa.Array, to: pa.DataType) -> pa.Array:
    """Arrow's own cast mixes up the rows of list views, and corrupts lists of nulls."""
    nulls = array.is_null()
    if pa.types.is_struct(to):
        given = {field.name: array.field(index) for index, field in enumerate(array.type)}
        fields = [plain(given.get(field.name, pa.nulls(len(array))), field.type) for field in to]
        return pa.StructArray.from_arrays(fields, type=to, mask=nulls)
    if pa.types.is_map(to):
        array = pa.ListArray.from_buffers(
            pa.list_(array.type.field(0)), len(array), array.buffers()[:2], offset=array.offset, children=[array.values]
        )
    offsets, items = offsets_of(array.value_lengths().fill_null(0).to_numpy()), array.flatten()
    if pa.types.is_map(to):
        keys, values = plain(items.field(0), to.key_type), plain(items.field(1), to.item_type)
        return pa.MapArray.from_arrays(offsets, keys, values, to, mask=nulls)
    return pa.ListArray.from_arrays(offsets, plain(items, to.value_type), to, mask=nulls)
