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
