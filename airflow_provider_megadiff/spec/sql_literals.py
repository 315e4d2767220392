"""Remove the literals and comments from SQL text, so that it can be shown where data values may not be."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

HIDDEN = "?"

_PLAIN_STRING = r"'(?:[^']|'')*(?:'|\Z)"
_ESCAPED_STRING = r"'(?:[^'\\]|''|\\.?)*(?:'|\Z)"
_PLAIN_DOUBLE = _PLAIN_STRING.replace("'", '"')
_ESCAPED_DOUBLE = _ESCAPED_STRING.replace("'", '"')
_LETTER = r"[a-z_\x80-\U0010ffff]"
"""What can start a name: a letter, an underscore, and anything outside ASCII."""
_DOLLAR_STRING = rf"(?P<tag>\$(?:{_LETTER}(?:{_LETTER}|[0-9])*)?\$).*?(?:(?-i:(?P=tag))|\Z)"
_CONTINUED_STRING = rf"e{_ESCAPED_STRING}(?:(?:\s|--[^\r\n]*+)*+{_ESCAPED_STRING})*"
"""PostgreSQL joins a string on the next line to an E'...' string, and reads its backslashes alike."""
_ORACLE_STRING = r"n?q'(?:\[.*?\]'|\{.*?\}'|\(.*?\)'|<.*?>'|(?P<mark>\S).*?(?-i:(?P=mark))'|.*)"
_TRIPLE_STRING = r"""(?P<triple>'{3}|"{3})(?:\\.|.)*?(?:(?P=triple)|\Z)"""
_RAW_STRING = r"""r(?:'[^']*'|"[^"]*")"""
_NUMBER = r"(?:\.?\d(?:e[+-]|[\w.])*|(?:true|false)\b)"
_DASH_COMMENT = r"--[^\r\n]*"
_BACKTICK_NAME = r"`[^`]*`"
_ESCAPED_BACKTICK_NAME = r"`(?:[^`\\]|\\.)*`"
_DOUBLE_NAME = r'"(?:[^"]|"")*"'
_COMMENT_MARK = re.compile(r"/\*|\*/")


@dataclass(frozen=True)
class _Syntax:
    """One way in which databases tell literals and comments from the rest.

    Attributes:
        hidden: The patterns of its strings and line comments.
        names: The pattern of its quoted names.
        nests_comments: Whether a block comment may hold another.
        comment_start: The pattern that opens a block comment.
        word: The pattern of a name without quotes.
    """

    hidden: tuple[str, ...]
    names: str
    nests_comments: bool = False
    comment_start: str = r"/\*"
    word: str = r"[^\W\d][\w$]*"

    @cached_property
    def _token(self) -> re.Pattern[str]:
        hidden = "|".join([*self.hidden, _NUMBER])
        pattern = f"(?P<block>{self.comment_start})|{self.names}|(?P<hidden>{hidden})|{self.word}"
        return re.compile(pattern, re.DOTALL | re.IGNORECASE)

    def find_hidden(self, sql: str) -> Iterator[range]:
        """Yield the positions of each literal and comment. One that is never closed runs to the end."""
        position = 0
        while token := self._token.search(sql, position):
            position = self._find_comment_end(sql, token.end()) if token["block"] else token.end()
            if token["block"] or token["hidden"]:
                yield range(token.start(), position)

    def _find_comment_end(self, sql: str, start: int) -> int:
        if not self.nests_comments:
            end = sql.find("*/", start)
            return len(sql) if end < 0 else end + 2
        depth = 1
        for mark in _COMMENT_MARK.finditer(sql, start):
            depth += 1 if mark[0] == "/*" else -1
            if not depth:
                return mark.end()
        return len(sql)


# Whether a backslash escapes a quote is a setting of the server, so these have a syntax for each case.
_POSTGRES = tuple(
    _Syntax((_CONTINUED_STRING, string, _DOLLAR_STRING, _DASH_COMMENT), _DOUBLE_NAME, nests_comments=True, word=word)
    for string in (_PLAIN_STRING, _ESCAPED_STRING)
    for word in (r"[^\W\d][\w$]*", rf"{_LETTER}(?:{_LETTER}|[0-9$])*")  # DuckDB takes some of those for spaces
)
# Under ANSI_QUOTES, double quotes have no escapes. A comment that starts with /*! is code, if the server is new enough.
_MYSQL = tuple(
    _Syntax((*strings, r"(?:#|--(?=[\x00-\x20\x7f]))[^\n]*"), _BACKTICK_NAME, comment_start=comment_start)
    for strings in (
        (_PLAIN_STRING, _PLAIN_DOUBLE),
        (_ESCAPED_STRING, _ESCAPED_DOUBLE),
        (_ESCAPED_STRING, _PLAIN_DOUBLE),
    )
    for comment_start in (r"/\*", r"/\*(?!M?!)")
)
_SQLITE = _Syntax((_PLAIN_STRING, _PLAIN_DOUBLE, r"--[^\n]*"), rf"{_BACKTICK_NAME}|\[[^\]]*\]")
_SQL_SERVER = _Syntax((_PLAIN_STRING, _DASH_COMMENT), rf"{_DOUBLE_NAME}|\[(?:[^\]]|\]\])*\]", nests_comments=True)
_ORACLE = _Syntax((_ORACLE_STRING, _PLAIN_STRING, r"--[^\n]*"), _DOUBLE_NAME)
_SNOWFLAKE = _Syntax((_ESCAPED_STRING, _DOLLAR_STRING, r"(?:--|//)[^\n]*"), _DOUBLE_NAME)
_SPARK = _Syntax(
    (_RAW_STRING, _ESCAPED_STRING, _ESCAPED_DOUBLE, r"--(?:\\\n|[^\r\n])*"), _BACKTICK_NAME, nests_comments=True
)
_BIGQUERY = _Syntax((_TRIPLE_STRING, _ESCAPED_STRING, _ESCAPED_DOUBLE, r"(?:--|#)[^\n]*"), _ESCAPED_BACKTICK_NAME)
_H2 = _Syntax((_PLAIN_STRING, _DOLLAR_STRING, r"(?:--|//)[^\r\n]*"), _DOUBLE_NAME, nests_comments=True)
_TRINO = _Syntax((_PLAIN_STRING, _DASH_COMMENT), _DOUBLE_NAME)

_BY_DIALECT = {"postgres": _POSTGRES, "duckdb": _POSTGRES, "mysql": _MYSQL, "sqlite": (_SQLITE,)}
_ALL = (*_POSTGRES, *_MYSQL, _SQLITE, _SQL_SERVER, _ORACLE, _SNOWFLAKE, _SPARK, _BIGQUERY, _H2, _TRINO)


def hide_literals(sql: str, dialect: str | None = None, replace: Callable[[str], str] = lambda _: HIDDEN) -> str:
    """Replace each string, number, boolean and comment with `?`.

    Args:
        sql: A statement or an expression. It need not be valid.
        dialect: The database's name. For an unknown one, whatever any database may take for a literal is hidden.
        replace: Gives the text that takes the place of a literal or a comment, if that is not to be `?`.
    """
    syntaxes = _BY_DIALECT.get(dialect or "", _ALL)
    spans = sorted((span.start, span.stop) for syntax in syntaxes for span in syntax.find_hidden(sql))
    merged: list[tuple[int, int]] = []
    for start, stop in spans:
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], stop))
        else:
            merged.append((start, stop))
    pieces, position = [], 0
    for start, stop in merged:
        pieces += [sql[position:start], replace(sql[start:stop])]
        position = stop
    return "".join([*pieces, sql[position:]])
