"""What a dataset's tags do to a comparison."""

import pyarrow as pa
import pytest

from airflow_provider_megadiff import JobError, ingest
from airflow_provider_megadiff.crypto.keyring import keygen

ROWS = [{"id": 1, "card": 4111}]


@pytest.fixture
def keyring(tmp_path):
    keygen(path := str(tmp_path / "keys.json"))
    return {"path": path}


@pytest.fixture
def dataset(source, keyring, tmp_path):
    steps = [{"type": "tag", "primary_key": ["id"]}, {"type": "encrypt", "fields": ["card"], "keyring": keyring}]
    return ingest(source=source(ROWS), steps=steps, sink={"type": "parquet", "path": tmp_path / "dataset"}).dataset


def test_ciphertext_is_no_drift_of_types(diff, dataset, keyring):
    summary = diff(dataset, ROWS, keyring=keyring).summary
    assert (summary.verdict, summary.types_seen) == ("match", {})


def test_cells_and_lines_meet_the_plain_value(diff, dataset, keyring, tmp_path):
    (lines := tmp_path / "lines.txt").write_text("1,4111\n")
    assert diff(dataset, lines, keyring=keyring).matches
    assert diff(dataset, "id,card\n1,4111.0\n", keyring=keyring).matches


def test_a_missing_key_that_the_job_never_named_is_traced_to_its_tag(diff, dataset, keyring):
    with pytest.raises(JobError, match=r"has no key 'id'.* tagged primary key"):
        diff(dataset, pa.table({"card": [4111]}), keyring=keyring)
