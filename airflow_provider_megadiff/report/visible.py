"""Reveal the characters that a reader cannot see, or that a terminal or browser would treat as commands."""

import re
from collections.abc import Collection, Iterator

# Printable by Unicode's categories, yet blank or joined to the letter before: combining accents, fillers and selectors.
_UNSEEN = re.compile(
    "[\u0300-\u036f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def is_invisible(char: str) -> bool:
    """Check whether a character is unprintable, blank or combined with the one before it."""
    return not char.isprintable() or _UNSEEN.match(char) is not None


def split_invisible(text: str) -> Iterator[tuple[str, bool]]:
    """Split text into runs of ordinary characters and single invisible ones, which are flagged True."""
    start = 0
    if not text.isprintable() or _UNSEEN.search(text):
        for index, char in enumerate(text):
            if is_invisible(char):
                yield text[start:index], False
                yield char, True
                start = index + 1
    yield text[start:], False


def code_point(char: str) -> str:
    """Format a character as its code point, such as `U+00A0`."""
    return f"U+{ord(char):04X}"


def escape_invisible(code: str) -> str:
    """Escape the invisible characters in the quoted strings of YAML or Python code, so that it survives pasting."""
    return "".join(f"\\U{ord(piece):08X}" if hidden else piece for piece, hidden in split_invisible(code))


def show_code_points(text: str, chars: Collection[str]) -> str:
    """Follow each of these characters in plain text with its code point."""
    return "".join(f"{char}<{code_point(char)}>" if char in chars else char for char in text)


def show_invisible(text: str) -> str:
    """Replace each invisible character in plain text with its code point, such as `<U+00A0>`."""
    return "".join(f"<{code_point(piece)}>" if hidden else piece for piece, hidden in split_invisible(text))
