"""Find letters that look like others, such as the Cyrillic and the Latin A, so that they can be shown by code point."""

import unicodedata

from airflow_provider_megadiff.report.visible import is_invisible, show_code_points

_LOOK_LIKE = {
    "CYRILLIC CAPITAL LETTER": (
        "A=A VE=B ES=C IE=E EN=H BYELORUSSIAN-UKRAINIAN_I=I JE=J KA=K EM=M O=O ER=P DZE=S TE=T HA=X U=Y"
    ),
    "CYRILLIC SMALL LETTER": "A=a ES=c IE=e SHHA=h BYELORUSSIAN-UKRAINIAN_I=i JE=j O=o ER=p DZE=s HA=x U=y",
    "GREEK CAPITAL LETTER": (
        "ALPHA=A BETA=B EPSILON=E ETA=H IOTA=I KAPPA=K MU=M NU=N OMICRON=O RHO=P TAU=T CHI=X UPSILON=Y ZETA=Z"
    ),
    "GREEK SMALL LETTER": "OMICRON=o NU=v",
    "": "HYPHEN=- EN_DASH=- MINUS_SIGN=- RIGHT_SINGLE_QUOTATION_MARK=' MODIFIER_LETTER_APOSTROPHE='",
}
"""By the start of their Unicode names, the rest of each name and the ASCII character that it looks like."""

_TO_ASCII = {
    ord(unicodedata.lookup(f"{start} {name.replace('_', ' ')}".strip())): plain
    for start, pairs in _LOOK_LIKE.items()
    for name, plain in (pair.split("=") for pair in pairs.split())
}


def reduce_to_shapes(text: str) -> str:
    """Replace each character with the plainest one that looks the same."""
    return unicodedata.normalize("NFKC", text).translate(_TO_ASCII)


def find_disguised(text: str) -> set[str]:
    """Return the letters of other alphabets in a text that looks like ASCII."""
    if text.isascii() or not text.translate(_TO_ASCII).isascii():
        return set()
    return {char for char in text if char.isalpha() and not char.isascii()}


def find_confusable(text: str, other: str) -> set[str]:
    """Return the characters of a text, other than ASCII, that the other text lacks but seems to have."""
    if text.isascii():
        return set()
    shapes = {reduce_to_shapes(char) for char in set(other) - set(text)}
    own = (char for char in set(text) - set(other) if not char.isascii() and not is_invisible(char))
    return {char for char in own if reduce_to_shapes(char) in shapes}


def reveal_lookalikes(left: str | None, right: str | None) -> tuple[str | None, str | None]:
    """Add code points to two plain texts where a character of one could be mistaken for a character of the other."""
    if left is None or right is None:
        return left, right
    return show_code_points(left, find_confusable(left, right)), show_code_points(right, find_confusable(right, left))
