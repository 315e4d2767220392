import gzip
import json

import pytest

from airflow_provider_megadiff.errors import DataError, JobError
from tests.support.dynamodb import write_export
from tests.support.reading import ids, read_texts

ITEMS = [{"id": {"N": str(n)}, "tags": {"SS": ["b", "a"]}} for n in range(5)]


@pytest.fixture
def export(tmp_path):
    return write_export(tmp_path, [ITEMS[:2], [], ITEMS[2:]])


@pytest.mark.parametrize("end", ["", "/", "/manifest-summary.json"])
def test_only_the_listed_files_are_read(export, tmp_path, end):
    (tmp_path / "data/stray.json.gz").write_bytes((tmp_path / "data/0.json.gz").read_bytes())
    rows = read_texts(export | {"path": f"{tmp_path}{end}"})
    assert (ids(rows), rows[0]["tags"]) == ([0, 1, 2, 3, 4], '["a","b"]')


def test_fields(export):
    assert read_texts(export | {"fields": ["id"]})[0] == {"id": "0"}


def summary_with(**settings):
    return lambda content: json.dumps(json.loads(content) | settings).encode()


@pytest.mark.parametrize(
    ("file", "change", "error", "message"),
    [
        ("manifest-summary.json", None, JobError, "no manifest-summary.json in"),
        ("manifest-summary.json", summary_with(outputFormat="ION"), JobError, "Make a full one in DynamoDB JSON"),
        ("manifest-summary.json", summary_with(exportType="INCREMENTAL_EXPORT"), JobError, "incremental"),
        ("manifest-summary.json", lambda content: content[:9], DataError, "a manifest is damaged"),
        ("manifest-files.json", lambda content: content.splitlines()[0], DataError, "2 items, but the summary says 5"),
        ("data/2.json.gz", None, JobError, "2.json.gz: there is no such file"),
        ("data/2.json.gz", lambda content: content[:-9], DataError, "2.json.gz is damaged"),
        ("data/2.json.gz", gzip.decompress, DataError, "2.json.gz is damaged"),
        ("data/2.json.gz", lambda _: b"", DataError, "holds 0 items, but the manifest says 3"),
        ("data/2.json.gz", lambda _: gzip.compress(b'{"Item": {"id": 1}}'), DataError, "not in DynamoDB JSON"),
    ],
)
def test_an_export_that_is_not_whole_is_refused(export, tmp_path, file, change, error, message):
    if change:
        (tmp_path / file).write_bytes(change((tmp_path / file).read_bytes()))
    else:
        (tmp_path / file).unlink()
    with pytest.raises(error, match=message):
        read_texts(export)
