"""Write the table or query of a source as SQL."""

import re
from collections.abc import Iterable

from airflow_provider_megadiff.errors import JobError, suggest
from airflow_provider_megadiff.spec.databases import BaseSqlSource

_PART = re.compile(r'(?:"((?:[^"]|"")+)"|`([^`]+)`|\[([^\]]+)\]|([^.]+))(?:\.|\Z)')
_END_OF_STATEMENT = re.compile(r";(?:[\s;]|--[^\n']*+)*+\Z")


def quote_name(name: str, mark: str = '"') -> str:
    """Quote an identifier with the database's quotation mark."""
    return f"{mark}{name.replace(mark, mark + mark)}{mark}"


def list_table_names(table: str) -> list[tuple[str, ...]]:
    """List what a name such as `sales.orders` may stand for, best first, each as its parts.

    The name as written comes first, then its unquoted parts in lower and in upper case, and last the whole as one part.
    """
    parts = [
        (bare, in_quotes.replace('""', '"') or in_backticks or in_brackets)
        for in_quotes, in_backticks, in_brackets, bare in _PART.findall(table.strip())
    ]
    names = [tuple(fold(bare) or exact for bare, exact in parts) for fold in (str, str.lower, str.upper)]
    return list(dict.fromkeys(name for name in [*names, (table,)] if name))


def quote_table(parts: Iterable[str], mark: str = '"') -> str:
    """Quote a table's name, given as its parts."""
    return ".".join(quote_name(part, mark) for part in parts)


def build_subquery(query: str) -> str:
    """Put a query in brackets. It gets lines of its own, since it may end in a comment."""
    return f"(\n{_END_OF_STATEMENT.sub('', query)}\n)"


def build_label(source: BaseSqlSource, system: str) -> str:
    """Build the source's name for messages and reports."""
    return f"{system} table {source.table}" if source.table else f"{system} query"


def missing_table(label: str, table: str, names: Iterable[str]) -> JobError:
    """Build the error for a table that does not exist, with the nearest of the database's names."""
    return JobError(f"{label}: there is no such table or view. {suggest(table, list(names))}")
