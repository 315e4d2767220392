"""Build the Scan request of a source, and the Query requests that read some of its items again."""

import base64
import binascii
import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.databases import DynamoDBSource
from airflow_provider_megadiff.stores.dynamodb.encoding import KEY_BYTES, is_storable_number
from airflow_provider_megadiff.stores.dynamodb.service import Request
from airflow_provider_megadiff.stores.windows import epoch_bounds
from airflow_provider_megadiff.values.json import canonical
from airflow_provider_megadiff.values.parse import number_texts, parse_scalars
from airflow_provider_megadiff.values.paths import is_plain_name

_MAX_PROJECTED = 300
"""An expression is limited to 4 KB. With more fields than this, whole items are read and narrowed here."""


def _build_request(
    source: DynamoDBSource, names: dict[str, str], values: dict[str, Any], **expressions: str
) -> Request:
    request: Request = {"TableName": source.table, "ConsistentRead": source.consistent, **expressions}
    if source.fields and len(source.fields) <= _MAX_PROJECTED:
        projected = {f"#md{index}": name for index, name in enumerate(dict.fromkeys(source.fields))}
        request["ProjectionExpression"], names = ",".join(projected), names | projected
    if source.filter:
        user_filter, window_filter = source.filter.expression, request.get("FilterExpression")
        request["FilterExpression"] = f"{window_filter} AND ({user_filter})" if window_filter else user_filter
        names = names | source.filter.names
        values = values | {name: for_boto(value) for name, value in source.filter.values.items()}
    optional = {"IndexName": source.index, "ExpressionAttributeNames": names, "ExpressionAttributeValues": values}
    return request | {name: value for name, value in optional.items() if value}


def for_boto(attribute: Any) -> Any:
    """Convert an attribute value for boto3, which takes binary values as bytes and numbers as text."""
    try:
        match attribute:
            case {"B": str(text)}:
                return {"B": base64.b64decode(text, validate=True)}
            case {"N": number}:
                return {"N": str(number)}
            case {"M": Mapping() as members}:
                return {"M": {name: for_boto(member) for name, member in members.items()}}
            case {"L": list(members)}:
                return {"L": list(map(for_boto, members))}
            case {"BS": list(members)} | {"NS": list(members)}:
                [tag] = attribute
                return {tag: [for_boto({tag[0]: member})[tag[0]] for member in members]}
    except binascii.Error:
        raise JobError("A binary value in the DynamoDB 'filter' is not base64.") from None
    return attribute


def scan_request(source: DynamoDBSource) -> Request:
    """Build the Scan request.

    A window filters only numeric times, since times in strings have too many formats to compare as text.
    """
    window = source.window
    name = source.stored_name(window.field) if window else ""
    if not (window and window.unit and is_plain_name(name)) or source.rename.get(name, name) != window.field:
        return _build_request(source, {}, {})
    if source.filter and source.filter.expression.lstrip().startswith("("):
        return _build_request(source, {}, {})  # DynamoDB refuses redundant parentheses
    start, end = epoch_bounds(window, window.unit)
    values = {":mdtype": {"S": "N"}, ":mdstart": {"N": str(start)}, ":mdend": {"N": str(end)}}
    within = "(NOT attribute_type(#mdtime, :mdtype) OR #mdtime BETWEEN :mdstart AND :mdend)"
    return _build_request(source, {"#mdtime": name}, values, FilterExpression=within)


def key_queries(source: DynamoDBSource, key_types: Mapping[str, str], keys: pa.Table) -> list[Request] | None:
    """Build a Query for each key, or return None if only a Scan can find them.

    `key_types` has the partition key first.
    """
    given = [name for name in key_types if name in keys.column_names]
    filtered = {*re.findall(r"\w+", source.filter.expression), *source.filter.names.values()} if source.filter else ()
    if not given or given[0] != next(iter(key_types)) or key_types.keys() & filtered:
        return None  # a Query needs the partition key, and its filter may not name a key
    columns = [
        _key_values(keys[name].combine_chunks(), key_types[name], longest)
        for name, longest in zip(given, KEY_BYTES.values(), strict=False)
    ]
    names = {f"#mdkey{index}": name for index, name in enumerate(given)}
    condition = " AND ".join(f"{name} = :{name[1:]}" for name in names)
    return [
        _build_request(
            source,
            names,
            {f":{name[1:]}": {key_types[names[name]]: value} for name, value in zip(names, key, strict=True)},
            KeyConditionExpression=condition,
        )
        for key in dict.fromkeys(zip(*columns, strict=True))
        if None not in key
    ]


def _key_values(texts: pa.Array, key_type: str, longest: int) -> list[str | bytes | None]:
    """Convert canonical text to key values, with None for a value that a key of this type cannot have."""
    strings = canonical.content(texts)
    if key_type == "N":
        return [
            number if number and is_storable_number(number) else None for number in number_texts(strings).to_pylist()
        ]
    values = parse_scalars(strings, pa.binary()) if key_type == "B" else strings
    sizes = [len(value or b"") for value in values.cast(pa.binary()).to_pylist()]
    return [value if 0 < size <= longest else None for value, size in zip(values.to_pylist(), sizes, strict=True)]
