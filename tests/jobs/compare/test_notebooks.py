import pyarrow as pa
import pytest

from airflow_provider_megadiff import compare

BIG = 2**60 + 1


@pytest.fixture(scope="module")
def result():
    left = pa.table({"id": range(30), "n": [BIG, None] * 15, "<b>": ["<i>"] * 30})
    return compare(left, left[:0], keys="id")


def test_len_and_head(result):
    table = result.left_only.order_by("id")
    assert [len(each) for each in (table, table.head(), table.head(0), table.head(99), result.changes)] == [
        30,
        5,
        0,
        30,
        0,
    ]
    assert table.head(2).to_arrow()["id"].to_pylist() == [0, 1]


def test_frames_keep_exact_values(result):
    table = result.left_only.order_by("id")
    assert table.to_pandas()["n"].dropna().tolist() == [BIG] * 15
    assert table.to_polars()["n"].to_list() == [BIG, None] * 15
    assert result.changes.to_polars().shape == result.changes.to_pandas().shape == (0, 6)


def test_a_table_displays_its_first_rows_as_text(result):
    html = result.left_only._repr_html_()
    assert (html.count("<tr>"), html.count("&lt;i&gt;"), "<b>" in html) == (11, 10, False)
    assert "The first 10 rows" in html
