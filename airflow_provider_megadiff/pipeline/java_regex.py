"""Regular expressions as DIL's jobs write them, in Java's syntax. RE2 runs those that it can, and Python the rest."""

import re
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.values import arrays

_CLASSES = {
    "Alnum": "a-zA-Z0-9",
    "Alpha": "a-zA-Z",
    "Blank": r" \t",
    "Digit": "0-9",
    "Lower": "a-z",
    "Punct": r"!-/:-@\[-`{-~",
    "Space": r"\t-\r ",
    "Upper": "A-Z",
    "XDigit": "0-9a-fA-F",
}
_POSIX = rf"\\p\{{({'|'.join(_CLASSES)})\}}"
_TOKEN = re.compile(
    rf"\\Q(?P<quoted>.*?)(?:\\E|\Z)|(?P<posix>{_POSIX})|\\.|(?P<set>\[\^?\]?(?:\\.|[^\\\]])*\])"
    r"|(?P<group>\((?!\?)|\(\?P?<(?P<name>[A-Za-z]\w*)>)",
    re.DOTALL,
)


@dataclass(frozen=True)
class Expression:
    """A Java regular expression, translated for RE2 and Python."""

    pattern: str
    groups: int
    uses_re2: bool
    """Whether RE2 takes it. RE2 has no look-around and no back reference, and never takes exponential time."""

    @classmethod
    def of(cls, java: str) -> "Expression":
        """Translate a Java regular expression. Raises `JobError` if it is not valid."""
        pattern, groups = _translate(java)
        try:
            pc.match_substring_regex(pa.array([""]), pattern)
        except pa.ArrowInvalid:
            python_pattern(java)
            return cls(pattern, groups, uses_re2=False)
        return cls(pattern, groups, uses_re2=True)

    def first_group(self, strings: pa.Array) -> pa.Array:
        """Return group 1 of the first match anywhere in each string, or null where there is no match."""
        if self.uses_re2:
            return pc.extract_regex(strings, self.pattern).flatten()[0]
        search = re.compile(self.pattern, re.ASCII).search
        return arrays.each(strings, lambda text: (found[1] or "") if (found := search(text)) else None)

    def matches(self, strings: pa.Array) -> arrays.Flags:
        """Tell which strings match as a whole."""
        if self.uses_re2:
            return arrays.matching(strings, self.pattern)
        match = re.compile(self.pattern, re.ASCII).fullmatch
        return arrays.to_flags(arrays.each(strings, lambda text: match(text) is not None, pa.bool_()))


def python_pattern(java: str) -> re.Pattern[str]:
    """Compile a Java regular expression for Python. Raises `JobError` if it is not valid."""
    try:
        return re.compile(_translate(java)[0], re.ASCII)
    except (re.error, ValueError, OverflowError) as error:
        raise JobError(f"{java!r} is not a regular expression: {getattr(error, 'msg', error)}.") from None


def _translate(java: str) -> tuple[str, int]:
    """Translate to the syntax that RE2 and Python share, and count the groups. Arrow needs each group named."""
    groups = 0

    def translate(token: re.Match[str]) -> str:
        nonlocal groups
        if token["quoted"] is not None:
            return re.escape(token["quoted"])
        if token["group"]:
            groups += 1
            return f"(?P<{token['name'] or f'_{groups}'}>"
        if token["set"] and ("&&" in token[0] or "[" in re.sub(r"\\.", "", token[0])[1:]):
            raise JobError(f"{java!r} has a set within a set. List its characters in one, and write \\[ for a bracket.")
        plain = re.sub(_POSIX, lambda found: _CLASSES[found[1]], token[0])
        return f"[{plain}]" if token["posix"] else plain

    return _TOKEN.sub(translate, java), groups
