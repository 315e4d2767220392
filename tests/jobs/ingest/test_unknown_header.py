"""A file without a header, in a job whose field to encrypt may be absent."""

import pytest
from openpyxl import Workbook

from airflow_provider_megadiff import JobError, ingest, keygen

STEPS = [{"type": "encrypt", "fields": ["email"], "optional": True, "keyring": {"path": "keys.json"}}]
SINK = {"type": "jsonl", "path": "out"}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keygen("keys.json")
    rows = [["Ann", "planted"], ["Bob", "other"]]
    (tmp_path / "people.csv").write_text("\n".join(map(",".join, rows)))
    workbook = Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save("people.xlsx")


@pytest.mark.parametrize("path", ["people.csv", "people.xlsx"])
def test_a_first_line_that_nothing_confirms_is_refused(path, tmp_path):
    with pytest.raises(JobError, match="first line may be a row") as error:
        ingest(source=path, steps=STEPS, sink=SINK)
    assert "planted" not in str(error.value)
    assert not list(tmp_path.glob("out/*"))


def test_a_declared_header_or_a_named_column_confirms_it():
    assert ingest(source={"type": "csv", "path": "people.csv", "header": True}, steps=STEPS, sink=SINK).rows_read == 1
    assert (
        ingest(source="people.csv", steps=[{"type": "tag", "primary_key": ["Ann"]}, *STEPS], sink=SINK).rows_read == 1
    )
