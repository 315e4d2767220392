"""Build the condition and update expressions of a write."""

from collections.abc import Mapping

from airflow_provider_megadiff.stores.dynamodb.encoding import Attribute, Item
from airflow_provider_megadiff.stores.dynamodb.service import Request

Attributes = Mapping[str, Attribute | None]
"""Attribute values by name. None stands for one that is absent."""


class Expressions:
    """Builds the expressions of one request, with placeholders for all names and values."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._values: Item = {}

    @property
    def parameters(self) -> Request:
        """The request's parameters that say what the placeholders so far stand for."""
        names: Request = {"ExpressionAttributeNames": {placeholder: name for name, placeholder in self._names.items()}}
        return names | {"ExpressionAttributeValues": self._values} if self._values else names

    def build_condition(self, expected: Attributes) -> str:
        """Build the condition that an item has these attributes."""
        return " AND ".join(
            f"attribute_not_exists({self._add_name(name)})" if value is None else self._add_pair(name, value)
            for name, value in expected.items()
        )

    def build_update(self, values: Attributes) -> str:
        """Build the update that gives an item these attributes."""
        clauses = {
            "SET": [self._add_pair(name, value) for name, value in values.items() if value is not None],
            "REMOVE": [self._add_name(name) for name, value in values.items() if value is None],
        }
        return " ".join(f"{verb} {', '.join(parts)}" for verb, parts in clauses.items() if parts)

    def _add_name(self, name: str) -> str:
        return self._names.setdefault(name, f"#a{len(self._names)}")

    def _add_pair(self, name: str, value: Attribute) -> str:
        placeholder = f":a{len(self._values)}"
        self._values[placeholder] = value
        return f"{self._add_name(name)} = {placeholder}"
