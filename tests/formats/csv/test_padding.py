"""Padding all short CSV records at once gives what padding them one by one gives."""

from hypothesis import given, settings, strategies as st

from airflow_provider_megadiff.formats.csv.dialect import Dialect
from airflow_provider_megadiff.formats.csv.padding import pad_records
from tests.support.files import read

CELLS = ["", "a", "C:\\", "\\\\", '""', '"a,b"', '"a\nb"', '"\r\n,"', '"a"",""b"', '"\\\\"']
ESCAPED_CELLS = ['"a\\",b"', 'a\\"b', '"\\,"']


@settings(max_examples=300)
@given(data=st.data(), escape=st.sampled_from([None, "\\"]), last_end=st.booleans())
def test_each_record_gets_the_separators_that_it_lacks(data, escape, last_end):
    cells = st.lists(st.sampled_from(CELLS + ESCAPED_CELLS * bool(escape)), min_size=1, max_size=5)
    rows = data.draw(st.lists(st.tuples(cells, st.sampled_from(["\n", "\r\n", "\r"]))))
    text = "".join(",".join(row) + end for row, end in rows).encode() + b"z" + b"\n" * last_end
    dialect = Dialect(",", '"', escape)

    padded = pad_records(text, dialect, 4)

    before, after = (
        [dialect.split_cells(found[1]) for found in dialect.record.finditer(each)] for each in (text, padded)
    )
    assert after == [row + [b""] * (4 - len(row)) for row in before]


def test_a_quote_inside_an_unquoted_cell_is_data(write):
    file = write("a.csv", 'a,b,c\n5" disk,x\n"1,2"\n3" disk\n')
    assert read(file, type="csv", pad_short_rows=True) == [{"a": '5" disk', "b": "x"}, {"a": "1,2"}, {"a": '3" disk'}]
