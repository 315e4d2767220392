"""Fill short CSV records with empty cells, since Arrow reads only records of one width."""

import re

import numpy as np

from airflow_provider_megadiff.formats.csv.dialect import Dialect
from airflow_provider_megadiff.values.arrays import Indices

_LINE_BREAKS = b"\r\n"


def pad_records(text: bytes, dialect: Dialect, width: int) -> bytes | None:
    """Append separators to each record that has fewer than `width` cells.

    Args:
        text: Whole, well-formed records.
        dialect: Their dialect, with one separator and no spaces before cells.
        width: The number of cells in a full record.

    Returns:
        The padded text, or None if a quote inside an unquoted cell makes it necessary to go record by record.
    """
    if not text.endswith((b"\n", b"\r")):
        text += b"\n"
    quotes = _find_quotes(text, dialect)
    if quotes is None:
        return None
    data, separator = np.frombuffer(text, np.uint8), ord(dialect.separators)
    separators = np.flatnonzero(data == separator)
    ends = np.flatnonzero((data == ord("\n")) | (data == ord("\r")))
    # A record that ends in CR LF ends at the CR.
    ends = ends[(data[ends] == ord("\r")) | (data[ends - 1] != ord("\r")) | (ends == 0)]
    if len(quotes):
        separators, ends = (found[np.searchsorted(quotes, found) % 2 == 0] for found in (separators, ends))
    cell_counts = np.diff(np.searchsorted(separators, ends), prepend=0) + 1
    missing = np.maximum(width - cell_counts, 0)
    return np.insert(data, np.repeat(ends, missing), separator).tobytes()


def _find_quotes(text: bytes, dialect: Dialect) -> Indices | None:
    """Find the quotes, which open and close in turn. Return None if one is data in an unquoted cell."""
    if dialect.quote is None or dialect.quote.encode() not in text:
        return np.empty(0, np.int64)
    quote = dialect.quote.encode()
    if dialect.escape:
        escape = re.escape(dialect.escape.encode())
        text = re.sub(b"%b[%b%b]" % (escape, escape, re.escape(quote)), b"\xff\xff", text)  # offsets stay as they are
    data = np.frombuffer(text, np.uint8)
    quotes = np.flatnonzero(data == ord(quote))
    # A doubled quote counts as closing and opening again. Before offset 0, index -1 finds the last line break.
    may_precede = np.frombuffer(_LINE_BREAKS + dialect.separators.encode() + quote, np.uint8)
    return quotes if np.isin(data[quotes[::2] - 1], may_precede).all() else None
