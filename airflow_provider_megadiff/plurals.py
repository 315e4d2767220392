"""Put counts and lists into English for messages and reports."""

from collections.abc import Sequence
from decimal import Decimal


def format_names(names: Sequence[str], limit: int, total: int = 0) -> str:
    """List up to `limit` names and count the rest, as in `a, b and 3 more`. `total` counts any that are not given."""
    shown = names[:limit]
    rest = max(total, len(names)) - len(shown)
    return ", ".join(shown) + (f" and {rest:,} more" if rest else "")


def format_counts(**counts: int) -> str:
    """Join the counts that are not zero, each named by its noun, as in `1 file and 20 rows`."""
    return " and ".join(format_count(number, noun) for noun, number in counts.items() if number)


def format_count(number: int | Decimal, noun: str) -> str:
    """Return a number with a regular noun, as in `1 row`, `1,200 rows` and `0.5 seconds`."""
    digits = f"{Decimal(number):,f}"
    return f"{digits} {noun}" if number == 1 else f"{digits} {noun}s"
