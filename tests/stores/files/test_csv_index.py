import pandas as pd
import pyarrow as pa
import pytest

from airflow_provider_megadiff import DataError, compare


def csv_file(tmp_path, text, name="in.csv"):
    (tmp_path / name).write_text(text)
    return str(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (pd.DataFrame({"id": [7], "v": ["a"]}).to_csv(), {"col0": [0], "id": [7], "v": ["a"]}),
        (pd.DataFrame({"id": [7], "v": ["a"]}, ["x"]).to_csv(), {"col0": ["x"], "id": [7], "v": ["a"]}),
        (pd.Series([7]).to_csv(), {"col0": [0], "0": [7]}),
        (pd.DataFrame([[7, 8]]).to_csv(), {"col0": [0], "0": [7], "1": [8]}),
        ('"","id","v"\n"1",7,"a"\n', {"col0": [1], "id": [7], "v": ["a"]}),
        (",id,v\n,7,a\n", {"id": [7], "v": ["a"]}),
    ],
)
def test_an_unnamed_first_column_is_col0_unless_it_is_empty(tmp_path, text, columns):
    assert compare(csv_file(tmp_path, text), pa.table(columns)).matches


def test_an_empty_frame_has_the_columns_of_the_other_files(tmp_path):
    csv_file(tmp_path, ",id,v\n", "a.csv")
    csv_file(tmp_path, ",id,v\n0,7,a\n", "b.csv")
    source = {"type": "csv", "path": str(tmp_path), "rename": {"col0": "row"}}
    assert compare(source, pa.table({"row": [0], "id": [7], "v": ["a"]})).matches


def test_a_row_of_data_that_starts_with_a_null_is_no_header(tmp_path):
    with pytest.raises(DataError, match="header: false"):
        compare(csv_file(tmp_path, ",5,x\n1,6,y\n"), pa.table({"v": [1]}))
