from random import Random

import pytest

from airflow_provider_megadiff.spec.sql_literals import hide_literals

HIDING = [
    ("postgres", "a = 'it''s s3cret' and b = 'C:\\' and c = 's3cret'"),
    ("postgres", "a = E'it\\'s s3cret' or b = $$'s3cret$$ or c = $x$ $$ s3cret $x$ or d = U&'s3cret'"),
    ("postgres", "/* it's /* nested */ s3cret */ a -- it's s3cret\n = 's3cret'"),
    ("postgres", "\"it's\" = 's3cret' and j #>> '{s3cret}' = 's3cret"),
    ("mysql", "a = \"s3cret\" and b = 'it\\'s s3cret' # it's s3cret\n and `it's` = 's3cret' and c = 0x5337"),
    ("mysql", "a--'\ns3cret' and b = 1 /* /* */ and c = '*/ s3cret'"),
    ("sqlite", "[it's] = 's3cret' and b = \"s3cret\" and c = x'5337'"),
    ("oracle", "a = q'[it's s3cret]' and b = nq'!it's s3cret!'"),
    ("bigquery", "a = '''it's s3cret''' and b = \"\"\"a\"s3cret\"\"\""),
    ("spark", "a = r'\\' and b = 'it\\'s s3cret'"),
    ("snowflake", "a = 5337 // s3cret\n and b = $$s3cret$$"),
    ("mssql", "[a]]'] = N's3cret' and b = $5337.5 and c = 1e+5337"),
]


@pytest.mark.parametrize(("dialect", "sql"), HIDING)
def test_no_literal_or_comment_is_left_whether_or_not_the_dialect_is_known(dialect, sql):
    for hidden in (hide_literals(sql, dialect), hide_literals(sql)):
        assert "s3cret" not in hidden
        assert "5337" not in hidden


def test_names_and_operators_stay():
    sql = "select \"Total 2\", t1.x from t1 where n in (1, -2.5e3, .5) and j #> '{a}' = true -- why"
    assert hide_literals(sql, "postgres") == 'select "Total 2", t1.x from t1 where n in (?, -?, ?) and j #> ? = ? ?'


def _double(quote):
    return lambda text: quote + text.replace(quote, quote * 2) + quote


def _escape(quote, prefix=""):
    return lambda text: prefix + quote + text.replace("\\", "\\\\").replace(quote, f"\\{quote}") + quote


def _enclose(start, end, *banned):
    """Write a text that has no escapes, or give None if it would close its own quotes."""
    return lambda text: None if any(own in text + end[:-1] for own in (end, *banned)) else start + text + end


def _continue(text):
    return "E'' -- it's\n" + _escape("'")(text)


def _run_in_comment(text):
    return "/*!50000 " + _escape("'")(text) + " */"


_LINE, _BLOCK, _NESTED = _enclose("-- ", "\n", "\r"), _enclose("/* ", "*/"), _enclose("/* /* */ ", " */", "/*", "*/")
_DOLLARS = [_enclose(tag, tag) for tag in ("$$", "$a$", "$€$")]
_BRACKETS = _enclose("[", "]")
# For each way to run a database: its name, how it writes what must be hidden, and how it writes names.
QUOTING = [
    ("postgres", [_double("'"), _escape("'", "E"), _continue, *_DOLLARS, _LINE, _NESTED], [_double('"')]),
    ("postgres", [_escape("'"), *_DOLLARS, _LINE, _NESTED], [_double('"'), lambda text: "€$$"]),
    ("mysql", [_escape("'"), _escape('"'), _run_in_comment, _enclose("#", "\n"), _BLOCK], [_double("`")]),
    ("mysql", [_escape("'"), _enclose("--\x01", "\n"), _BLOCK], [_double('"'), _double("`")]),
    ("mysql", [_double("'"), _double('"'), _LINE, _BLOCK], [_double("`")]),
    ("sqlite", [_double("'"), _double('"'), _enclose("--", "\n"), _BLOCK], [_double("`"), _BRACKETS]),
    ("mssql", [_double("'"), _LINE, _NESTED], [_double('"'), lambda text: f"[{text.replace(']', ']]')}]"]),
    (
        "oracle",
        [_double("'"), _enclose("q'[", "]'"), _enclose("q'a", "a'"), _enclose("--", "\n")],
        [_enclose('"', '"')],
    ),
    ("snowflake", [_escape("'"), _DOLLARS[0], _enclose("//", "\n"), _BLOCK], [_double('"')]),
    ("spark", [_escape("'"), _enclose("r'", "'"), _enclose("--\\\n", " \n", "\n", "\r"), _NESTED], [_double("`")]),
    ("bigquery", [_escape('"'), _enclose("'''", "'''", "\\"), _enclose("#", "\n"), _BLOCK], [_escape("`")]),
    ("h2", [_double("'"), _DOLLARS[0], _enclose("//", "\n", "\r"), _NESTED], [_double('"')]),
    ("trino", [_double("'"), _LINE, _BLOCK], [_double('"')]),
]
_MARKS = [*"'''\"\"`\\\\[]#\n\r$aA", "--", "-- ", "//", "/*", "*/", "$$", "$a$", "$A$", "A'"]


@pytest.mark.parametrize(("dialect", "hidden", "names"), QUOTING)
def test_no_generated_literal_is_left(dialect, hidden, names):
    random = Random(1)

    def make_noise():
        return "".join(random.choices(_MARKS, k=random.randrange(3)))

    for _ in range(80):
        tokens = [random.choice(hidden)(f"{make_noise()}s3cret{make_noise()}") for _ in range(3)]
        tokens += [random.choice(names)(f"n{make_noise()}") for _ in range(2)]
        random.shuffle(tokens)
        sql = " , ".join(filter(None, tokens))
        assert "s3cret" not in hide_literals(sql, dialect) + hide_literals(sql), sql
