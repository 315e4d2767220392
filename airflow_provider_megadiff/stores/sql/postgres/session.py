"""The settings under which PostgreSQL is read, natively or through its JDBC driver.

Every setting is local to the transaction, so it passes through a pooler such as PgBouncer and reaches no other client.
"""

from collections.abc import Iterable, Mapping

_TRANSACTION_SETTINGS = {
    # Ranges and composites arrive as text, which must not depend on how a server likes to print its values.
    "DateStyle": "ISO",  # this keeps the order of day and month, in which a query's own literals are read
    "IntervalStyle": "postgres",
    "bytea_output": "hex",
    "extra_float_digits": "3",
    "xmlbinary": "base64",
    # A transaction lasts as long as the run needs its snapshot.
    "idle_in_transaction_session_timeout": "0",
    "transaction_timeout": "0",
}

PRINT_SETTINGS = {"TimeZone": "UTC", "lc_monetary": "C", "search_path": "pg_catalog"}
"""Settings that shape printed text, but also decide what a query or view means. They hold only while a value prints."""

PRINTED_TEXT = "CASE num_nulls({0}) WHEN 0 THEN format('%s', {0}) END"
"""A value as psql prints it, which a cast to text does not always give. IS NULL would also hold for a row of nulls."""

UTF8_HEX = "encode(convert_to({0}, 'UTF8'), 'hex')"


def build_setup(*, accept_row_security: bool, more: Mapping[str, str] | None = None) -> str:
    """Build the first statement of a transaction. It leaves out the settings that an older server lacks.

    With row security off, the server fails any statement from which a policy could hide a row, also inside a view.
    `more` has further settings. They are written into the statement, so they must not come from a user.
    """
    settings = {**_TRANSACTION_SETTINGS, "row_security": "on" if accept_row_security else "off", **(more or {})}
    rows = ", ".join(f"('{name}', '{value}')" for name, value in settings.items())
    return (
        f"SELECT count(set_config(name, value, true)) FROM (VALUES {rows}) settings (name, value) "
        "WHERE current_setting(name, true) IS NOT NULL"
    )


def find_print_settings(type_names: Iterable[str]) -> frozenset[str]:
    """Return those of `PRINT_SETTINGS` that shape the text of a value that holds these built-in types."""
    names = set(type_names)
    if "record" in names:  # an anonymous row may hold anything
        return frozenset(PRINT_SETTINGS)
    needed = {
        "TimeZone": "timestamptz" in names,
        "lc_monetary": "money" in names,
        "search_path": any(name.startswith("reg") for name in names),  # regclass, regtype and their kin
    }
    return frozenset(setting for setting, is_needed in needed.items() if is_needed)


def print_with_settings(select: str, names: Iterable[str]) -> str:
    """Wrap the SQL that prints a value, so that it prints under some of `PRINT_SETTINGS`.

    The inner query works the value out under the session's own settings, and OFFSET 0 keeps it from being merged into
    the outer one. The array's elements are then evaluated in order: change the settings, print, and restore them.

    Args:
        select: SQL that gives text, with `{0}` for the value. The result has the same form.
        names: The settings on which that text depends.
    """
    numbered = list(enumerate(sorted(names)))
    if not numbered:
        return select
    saved = ", ".join(f"current_setting('{name}') AS saved_{number}" for number, name in numbered)
    steps = [
        *(f"set_config('{name}', '{PRINT_SETTINGS[name]}', true)" for _, name in numbered),
        select.format("printed.value"),
        *(f"set_config('{name}', printed.saved_{number}, true)" for number, name in numbered),
    ]
    inner = f"SELECT {{0}} AS value, {saved} OFFSET 0"
    return f"(SELECT (ARRAY[{', '.join(steps)}])[{len(numbered) + 1}] FROM ({inner}) printed)"
