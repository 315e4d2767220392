"""A dataset that is not as it was written gives an error, and so never a verdict."""

import json
import zlib
from pathlib import Path

import pyarrow as pa
import pytest

from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.jobs.compare.run import compare
from airflow_provider_megadiff.spec.sinks import AvroSink, JsonlSink, ParquetSink
from tests.support.datasets import read, write_parts

pytestmark = pytest.mark.xdist_group("datasets")

KINDS = pytest.mark.parametrize("kind", [AvroSink, ParquetSink, JsonlSink])


def compare_with(local, *ids):
    return compare(local.path, pa.table({"id": ids}), keys=["id"])


def rewrite_manifest(local, change, *, checksum=False):
    file = Path(local.path, "_manifest.json")
    content = json.loads(file.read_text())
    change(content)
    if checksum:
        del content["crc32"]
        content["crc32"] = zlib.crc32(json.dumps(content, separators=(",", ":")).encode())
    file.write_text(json.dumps(content))


@KINDS
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:-1]), "bytes, but was written with"),
        (lambda file: file.write_bytes(b""), "has 0 bytes"),
        (lambda file: file.write_bytes(file.read_bytes()[::-1]), "has changed since it was written"),
        (Path.unlink, "lacks its part"),
    ],
    ids=["cut", "emptied", "changed", "missing"],
)
def test_a_damaged_part(local, kind, damage, cause):
    local.write(1, 2, kind=kind)
    assert compare_with(local, 1, 2).summary.verdict == "match"
    damage(Path(local.path, json.loads(Path(local.path, "_manifest.json").read_text())["parts"][1]["name"]))
    with pytest.raises(DataError, match=cause):
        compare_with(local, 1)


@pytest.mark.parametrize(
    "content", [b"", b'{"format": 1, "par', b"[]", b"{}", b'{"format": "1"}', b"\xff", b"[" * 9999]
)
def test_a_manifest_that_is_none(local, content):
    local.write(1)
    (local.folder / "_manifest.json").write_bytes(content)
    for attempt in (lambda: compare_with(local, 1), lambda: local.write(2)):
        with pytest.raises(DataError, match=r"_manifest\.json is damaged"):
            attempt()
    local.write(2, replace=True)
    assert (local.ids(), len(local.names())) == ([2], 2)


@pytest.mark.parametrize(
    ("change", "checksum", "cause"),
    [
        (lambda content: content["parts"].pop(), False, "is damaged"),
        (lambda content: content["columns"][0].update(name="other"), False, "is damaged"),
        (lambda content: content["parts"].clear(), True, "is damaged"),
        (lambda content: content["parts"][0].update(name="../other.jsonl"), True, "is damaged"),
        (lambda content: content["columns"][0].update(type="quaternion"), True, "is damaged"),
        (lambda content: content["parts"][0].update(rows=2), True, "has 1 rows, but the manifest counts 2"),
    ],
)
def test_an_edited_manifest(local, change, checksum, cause):
    local.write(1, 2)
    rewrite_manifest(local, change, checksum=checksum)
    with pytest.raises(DataError, match=cause):
        compare_with(local, 1)


def test_a_newer_manifest_is_neither_read_nor_replaced(local):
    local.write(1)
    rewrite_manifest(local, lambda content: content.update(format=99))
    before = local.names()
    for attempt in (lambda: compare_with(local, 1), lambda: local.write(2, replace=True)):
        with pytest.raises(DataError, match=r"has format 99, .* Upgrade"):
            attempt()
    assert local.names() == before


@KINDS
def test_parts_that_were_never_committed_are_not_read(local, kind):
    write_parts(local.writer(kind=kind), {"id": [1]})
    with pytest.raises(JobError, match="that the job which writes it has finished"):
        compare_with(local, 1)


@pytest.mark.parametrize(("kind", "source_type"), [(AvroSink, "avro"), (ParquetSink, "parquet"), (JsonlSink, "json")])
def test_a_source_of_the_parts_own_type_still_goes_by_the_manifest(local, kind, source_type):
    local.write(1, kind=kind)
    write_parts(local.writer(kind=kind), {"id": [2]})
    assert read({"type": source_type, "path": local.path})[1].num_rows == 1


def test_a_damaged_part_on_s3(s3):
    s3.write(1, 2)
    part = s3.folder.list()[-1]
    part.write_bytes(part.read_bytes()[:-1])
    with pytest.raises(DataError, match="bytes, but was written with"):
        s3.ids()
    part.remove()
    with pytest.raises(DataError, match="lacks its part"):
        s3.ids()
