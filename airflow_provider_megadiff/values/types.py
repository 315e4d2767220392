"""Inspect Arrow types, walk nested ones, and reduce them to the plain types that batches use."""

from collections.abc import Callable, Iterator

import pyarrow as pa

from airflow_provider_megadiff.values.paths import Path, Segment, Wildcard, overlap


def is_list(data_type: pa.DataType) -> bool:
    """Tell whether a type is a list, in any of Arrow's layouts. A map is not one."""
    return isinstance(
        data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
    ) and not pa.types.is_map(data_type)


def is_binary(data_type: pa.DataType) -> bool:
    """Tell whether a plain type holds bytes."""
    return bool(data_type == pa.binary() or pa.types.is_fixed_size_binary(data_type))


def is_whole_number(data_type: pa.DataType) -> bool:
    """Tell whether a type is an integer, or a decimal without decimal places."""
    return bool(pa.types.is_integer(data_type) or (pa.types.is_decimal(data_type) and data_type.scale <= 0))


def is_number(data_type: pa.DataType) -> bool:
    """Tell whether a type is an integer, a float or a decimal."""
    return bool(pa.types.is_integer(data_type) or pa.types.is_floating(data_type) or pa.types.is_decimal(data_type))


def decimal_type(precision: int, scale: int) -> pa.DataType:
    """Return the plain type of decimals with up to 76 digits."""
    return pa.decimal128(precision, scale) if precision <= 38 else pa.decimal256(precision, scale)


def children(data_type: pa.DataType) -> dict[Segment, pa.DataType]:
    """Return the types directly inside a struct, list or map, by the path segment that leads to each."""
    if pa.types.is_struct(data_type):
        return {field.name: field.type for field in data_type}
    if pa.types.is_map(data_type):
        return {Wildcard.KEY: data_type.item_type}
    return {Wildcard.ITEM: data_type.value_type} if is_list(data_type) else {}


def map_children(data_type: pa.DataType, change: Callable[[Segment, pa.DataType], pa.DataType]) -> pa.DataType:
    """Replace the types directly inside a struct, list or map. Any other type is returned unchanged."""
    inner = {segment: change(segment, child) for segment, child in children(data_type).items()}
    if pa.types.is_struct(data_type):
        return pa.struct(inner.items())
    if pa.types.is_map(data_type):
        return pa.map_(plain_type(data_type.key_type), inner[Wildcard.KEY])
    return pa.list_(inner[Wildcard.ITEM]) if is_list(data_type) else data_type


def walk(data_type: pa.DataType, path: Path = ()) -> Iterator[tuple[Path, pa.DataType]]:
    """Yield the type itself and every type inside it, each with its path."""
    yield path, data_type
    for segment, child in children(data_type).items():
        yield from walk(child, (*path, segment))


def types_at(data_type: pa.DataType, path: Path) -> list[pa.DataType]:
    """List the types that a path can lead to. Inside JSON or a union, any path may exist."""
    if not path or isinstance(data_type, pa.JsonType | pa.UnionType):
        return [data_type]
    return [
        found
        for segment, child in children(data_type).items()
        if overlap(path[:1], (segment,))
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
    """Return the one type that stands for all of Arrow's layouts of the same values.

    For example, large strings, string views and dictionaries of strings all become `string`.
    """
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
