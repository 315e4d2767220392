"""On Spark too, no output holds a value that is planted in a protected field."""

import pytest

from tests.support.leaks import NAME, PLANTED, lines, run_compare, run_ingest, write


@pytest.mark.parametrize(
    ("case", "quarantine", "expected"),
    [
        ("swapped cells", False, "the protected value"),
        ("no header in a later file", False, "two columns named <withheld>"),
        ("a bad cell in a folder", True, "name=<withheld>"),
        ("a title in a folder", False, "rows_written"),
    ],
)
def test_an_ingest_leaks_nothing(tmp_path, engine, spark_folder, capfd, caplog, case, quarantine, expected):
    found = run_ingest(tmp_path, case, quarantine=quarantine, engine=engine)
    logs = [file.read_bytes().decode("latin-1") for file in spark_folder.rglob("*") if file.is_file()]
    assert expected in found
    assert PLANTED not in "".join([found, caplog.text, *capfd.readouterr(), *logs])


def test_a_comparison_masks_other_spellings(tmp_path, engine):
    left = write(tmp_path / "left", {"a.jsonl": lines({"id": 1, "c": {"email": "a"}})})
    right = write(tmp_path / "right", {"a.jsonl": lines({"id": 1, "c": {"Email": NAME}}, {"id": 2, "c.email": NAME})})
    found = run_compare(tmp_path, {"type": "json", "path": left, "protect": "c.email"}, right, keys="id", engine=engine)
    assert "<masked>" in found
    assert PLANTED not in found
