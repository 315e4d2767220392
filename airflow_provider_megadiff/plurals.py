"""Put counts into English for messages and reports."""

from decimal import Decimal


def format_count(number: int | Decimal, noun: str) -> str:
    """Return a number with a regular noun, as in `1 row`, `1,200 rows` and `0.5 seconds`."""
    digits = f"{Decimal(number):,f}"
    return f"{digits} {noun}" if number == 1 else f"{digits} {noun}s"
