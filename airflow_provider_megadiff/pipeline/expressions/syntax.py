"""Parse an expression, refuse whatever looks beyond one row, and rewrite the fields that it reads.

The checks run on DuckDB's own syntax tree, and the SQL that runs is printed from that tree.
"""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import duckdb

from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.pipeline.expressions.database import connect

Node = dict[str, Any]
"""A node of the tree that `json_serialize_sql` gives."""

BindNames = Callable[[Sequence[str]], Sequence[str]]
"""Receives the dotted names of a field, such as ["address", "city"], and returns those to put in their place."""

_ROW_NODES = frozenset(
    {"BETWEEN", "CASE", "CAST", "COLLATE", "COLUMN_REF", "COMPARISON", "CONJUNCTION", "CONSTANT"}
    | {"FUNCTION", "LAMBDA", "OPERATOR", "TYPE"}
)
_REFUSED_NODES = {
    "SUBQUERY": "a subquery",
    "WINDOW": "a window function",
    "STAR": "* or COLUMNS()",
    "PARAMETER": "? or $name (write a variable as {{name}})",
    "POSITIONAL_REFERENCE": "a column's number",
}
_CLOCK_KEYWORDS = frozenset({"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"})
# DuckDB lists some of these as consistent, though they read the clock or the state of the database.
_STATEFUL_PREFIXES = ("current_", "pg_", "getvariable", "version")
_MAX_GUARD_LEVELS = 8
"""How deep an AND or OR may lie in the guards of others. Each level doubles the expression."""
_ONE_ROW = "An expression sees one row: no other rows, files, settings, random numbers or clock."
_CLOCK_CURE = "For the time of the run, derive a field with 'source: currentdate', or use a variable."
_JSON_CURE = "DuckDB's JSON functions round numbers. Cast the column to json in a step, and read it as in a.b or a[1]."


def parse_expression(text: str) -> Node:
    """Parse exactly one SQL expression. Raise `JobError` for anything else."""
    parsed = _parse_select(text)
    if parsed["error"]:
        raise JobError(f"The expression is not valid SQL: {parsed['error_message'].splitlines()[0]}.")
    queries = [statement["node"] for statement in parsed["statements"]]
    selected: list[Node] = queries[0].get("select_list", [])
    is_bare = len(queries) == 1 and _list_clauses(queries[0]) == _list_clauses(_make_query({})["statements"][0]["node"])
    if not is_bare or len(selected) != 1 or selected[0]["alias"]:
        raise JobError("This must be one SQL expression, such as total > 0, with no SELECT, FROM, AS or second value.")
    return selected[0]


def refuse_arrows(text: str) -> None:
    """Refuse the operators -> and ->>. The first reads JSON, but the tree does not tell it from a lambda."""
    encoded = text.encode()
    if any(encoded.startswith(b"->", start) for start, _ in duckdb.tokenize(text)):
        raise JobError(f"The expression may not use -> or ->>. {_JSON_CURE} Write a lambda as in lambda x: x + 1.")


def format_expression(node: Node) -> str:
    """Print a tree as SQL."""
    with connect() as connection:
        ((query,),) = connection.execute("SELECT json_deserialize_sql(?)", [json.dumps(_make_query(node))]).fetchall()
    return str(query).removeprefix("SELECT ")


def bind_fields(node: Node, bind: BindNames) -> Node:
    """Check that a tree depends only on the fields of one row, and replace their names.

    Raises:
        JobError: The expression could read anything else, or give another result when it is run again.
    """
    bound: Node = _Binder(bind).visit(node)
    return bound


def depth_error() -> JobError:
    """Build the error for an expression that has too many levels."""
    return JobError("The expression is nested too deeply. Derive its parts as fields of their own first.")


def walk_nodes(tree: object) -> Iterator[Node]:
    """Yield every expression in a tree."""
    if isinstance(tree, dict):
        if "class" in tree:
            yield tree
        tree = list(tree.values())
    for member in tree if isinstance(tree, list) else ():
        yield from walk_nodes(member)


def _parse_select(text: str) -> Node:
    if "\0" in text:
        raise JobError("The expression holds the character U+0000. Write chr(0) for it.")
    try:
        with connect() as connection:
            ((tree,),) = connection.execute("SELECT json_serialize_sql(?)", [f"SELECT {text}"]).fetchall()
        parsed: Node = json.loads(tree)
    except (duckdb.Error, ValueError):  # as for half of a character, in the text or in DuckDB's message about it
        raise JobError("The expression is not valid SQL. Check its characters that are not ASCII.") from None
    return parsed


def _make_query(node: Node) -> Node:
    query = _parse_select("1")
    query["statements"][0]["node"]["select_list"] = [node]
    return query


def _list_clauses(query: Node) -> Node:
    return {name: clause for name, clause in query.items() if name != "select_list"}


@dataclass(frozen=True)
class _Binder:
    """Copies a tree, checking each node. `parameters` are those of the lambdas and the macro around it."""

    bind: BindNames
    parameters: frozenset[str] = frozenset()
    guard_level: int = 0

    def visit(self, tree: Any) -> Any:
        if isinstance(tree, list):
            return [self.visit(member) for member in tree]
        if not isinstance(tree, dict):
            return tree
        kind = tree.get("class")
        if kind is not None and kind not in _ROW_NODES:
            raise JobError(f"The expression may not use {_REFUSED_NODES.get(kind, kind.lower())}. {_ONE_ROW}")
        if kind == "COLUMN_REF":
            return self._visit_field(tree)
        if kind == "LAMBDA":
            return self._visit_lambda(tree)
        if kind == "FUNCTION":
            _check_function(tree)
        if kind == "CONJUNCTION":
            return self._visit_conjunction(tree)
        return {name: self.visit(member) for name, member in tree.items()}

    def _visit_conjunction(self, node: Node) -> Node:
        if self.guard_level > _MAX_GUARD_LEVELS:
            raise depth_error()
        *guards, last = node["children"]
        children = [*replace(self, guard_level=self.guard_level + 1).visit(guards), self.visit(last)]
        return _evaluate_in_order(node | {"children": children})

    def _visit_field(self, node: Node) -> Node:
        names = node["column_names"]
        if names[0].casefold() in self.parameters:
            return node
        if names[0].casefold() in _CLOCK_KEYWORDS:
            raise JobError(f"The expression may not use {names[0]}. {_ONE_ROW} {_CLOCK_CURE}")
        return node | {"column_names": list(self.bind(names))}

    def _visit_lambda(self, node: Node) -> Node:
        own = {name.casefold() for inner in walk_nodes(node["lhs"]) for name in inner.get("column_names", ())}
        return node | {"expr": replace(self, parameters=self.parameters | own).visit(node["expr"])}


def _evaluate_in_order(conjunction: Node) -> Node:
    """Make AND and OR stop at the first operand that decides them, so that one can guard the next against failing."""
    is_and = conjunction["type"] == "CONJUNCTION_AND"
    case = parse_expression("CASE WHEN NOT a THEN false END" if is_and else "CASE WHEN a THEN true END")
    (check,) = case["case_checks"]
    conditions = [
        check["when_expr"] | {"children": [operand]} if is_and else operand for operand in conjunction["children"][:-1]
    ]
    checks = [check | {"when_expr": condition} for condition in conditions]
    return case | {"alias": conjunction["alias"], "case_checks": checks, "else_expr": conjunction | {"alias": ""}}


@dataclass
class _Catalog:
    """DuckDB's functions, by their names in lower case."""

    names: set[str] = field(default_factory=set)
    consistent: set[str] = field(default_factory=set)
    """Scalar functions whose result depends only on their arguments."""
    macros: dict[str, list[tuple[Collection[str], str]]] = field(default_factory=dict)
    """The parameters and the body of each overload."""


@cache
def _read_catalog() -> _Catalog:
    query = (
        "SELECT lower(function_name), function_type, stability, parameters, macro_definition FROM duckdb_functions()"
    )
    with connect() as connection:
        functions = connection.execute(query).fetchall()
    catalog = _Catalog()
    for name, kind, stability, parameters, body in functions:
        catalog.names.add(name)
        if kind == "macro":
            catalog.macros.setdefault(name, []).append((parameters, body))
        elif kind == "scalar" and stability == "CONSISTENT":
            catalog.consistent.add(name)
    return catalog


def _check_function(call: Node) -> None:
    name, catalog = call["function_name"].lower(), _read_catalog()
    if call.get("catalog") or call.get("schema") not in (None, "", "main"):
        raise JobError(f"Write the function before its arguments, as in {name}({call['schema']}).")
    if name not in catalog.names:
        raise JobError(f"There is no function {name!r}. {suggest(name, sorted(catalog.names))}")
    if "json" in name:
        raise JobError(f"The expression may not use {name}. {_JSON_CURE}")
    age_today = name == "age" and len(call.get("arguments") or call.get("children") or ()) == 1
    if age_today or not _is_repeatable(name):
        raise JobError(f"The expression may not use {name}(). {_ONE_ROW} {_CLOCK_CURE}")


@cache
def _is_repeatable(function: str) -> bool:
    """Tell whether a function gives one value that depends only on its arguments. A macro's body must pass too."""
    catalog = _read_catalog()
    if function.startswith(_STATEFUL_PREFIXES):
        return False
    if function not in catalog.macros:
        return function in catalog.consistent
    try:
        for parameters, body in catalog.macros[function]:
            _Binder(_refuse_names, frozenset(map(str.casefold, parameters))).visit(parse_expression(body))
    except JobError:
        return False
    return True


def _refuse_names(names: Sequence[str]) -> Sequence[str]:
    raise JobError(f"{names[0]} is not a parameter of the macro.")
