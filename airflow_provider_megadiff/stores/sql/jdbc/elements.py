"""SQL arrays as JSON, an element at a time."""

import base64
from typing import Any

from airflow_provider_megadiff.stores.sql.jdbc.columns import ENDS_OF_TIME, TIME_CLASSES, Way
from airflow_provider_megadiff.stores.sql.jdbc.jvm import java
from airflow_provider_megadiff.stores.sql.jdbc.types import describe
from airflow_provider_megadiff.values.json import reference
from airflow_provider_megadiff.values.time.reference import parse_exact_time

_ELEMENT = 2
"""The column of an array's ResultSet that follows the index."""


def array_text(array: Any) -> str:
    """`getArray` would give times in the old classes, which drop fractions and move early dates."""
    texts = []
    with array.getResultSet() as rows:
        way = describe(rows.getMetaData(), _ELEMENT, "").way
        while rows.next():
            texts.append("null" if rows.getObject(_ELEMENT) is None else _element(rows, way))
    return f"[{','.join(texts)}]"


def _element(rows: Any, way: Way) -> str:
    if way is Way.ARRAY:
        return array_text(rows.getArray(_ELEMENT))
    if way in (Way.BOOLEAN, Way.NUMBER, Way.FLOAT):
        return str(rows.getObject(_ELEMENT).toString())
    if way is Way.BINARY:
        return reference.string(base64.b64encode(bytes(rows.getBytes(_ELEMENT))).decode())
    if way in TIME_CLASSES:
        text = str(rows.getObject(_ELEMENT, java(TIME_CLASSES[way]).class_))
        ends = (infinity for end, infinity in ENDS_OF_TIME.items() if text.startswith(end))
        return reference.string(next(ends, None) or str(parse_exact_time(text) or text))
    text = str(rows.getString(_ELEMENT))
    return (
        text if way in (Way.JSON, Way.DECFLOAT) else reference.string(text.rstrip(" ") if way is Way.PADDED else text)
    )
