"""A glob, or a folder above datasets, goes by their manifests."""

import json

import pytest

from airflow_provider_megadiff import compact, compare, ingest
from airflow_provider_megadiff.crypto.keyring import keygen
from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.spec.sinks import AvroSink, JsonlSink, ParquetSink
from tests.support.datasets import read, write_parts

pytestmark = pytest.mark.xdist_group("datasets")


@pytest.fixture
def load(tmp_path):
    def run(name, row, *steps, kind="avro", **settings):
        (tmp_path / "in.jsonl").write_text(json.dumps(row))
        source = {"type": "json", "path": str(tmp_path / "in.jsonl"), **settings}
        ingest(source=source, steps=steps, sink={"type": kind, "path": str(tmp_path / "all" / name)})

    return run


@pytest.mark.parametrize("kind", [AvroSink, ParquetSink, JsonlSink])
def test_uncommitted_parts_are_not_read(place, kind):
    place.write(1, 2, kind=kind)
    write_parts(place.writer(kind=kind), {"id": [3]})
    source = {"path": f"{place.path}/part-*", "conn_id": place.sink().conn_id}
    assert read(source, place.resolve)[1].to_pylist() == [{"id": 1}, {"id": 2}]


@pytest.mark.parametrize("pattern", ["all", "all/*", "all/**/*.avro"])
def test_datasets_are_one_table_with_their_tags(load, tmp_path, pattern):
    tag = {"type": "tag", "primary_key": ["id"]}
    load("day=1", {"id": 1, "v": {"a": "x"}}, tag)
    assert read(tmp_path / pattern)[0].primary_key == (("id",),)
    load("day=2", {"new": True, "v": "secret", "id": 2}, tag, protect=["v"])
    schema, table = read(tmp_path / pattern)
    assert (schema.primary_key, schema["v"].protected) == ((), ((),))
    assert table.to_pylist() == [
        {"id": "1", "v": '{"a":"x"}', "new": None, "day": "1"},
        {"id": "2", "v": '"secret"', "new": "true", "day": "2"},
    ]


def test_compaction_does_not_lose_the_order_of_datasets_in_a_folder(load, tmp_path):
    for name, value in (("1", "old"), ("2", "new")):
        load(name, {"id": 1, "v": value}, {"type": "tag", "primary_key": ["id"]})
    with pytest.raises(JobError, match="primary key"):
        compact(sources=str(tmp_path / "all"), sink=tmp_path / "out")
    compact(sources=str(tmp_path / "all" / "*"), sink=tmp_path / "out")
    assert read(tmp_path / "out")[1]["v"].to_pylist() == ['"new"']


def test_ciphertext_is_still_compared_by_its_plain_value(load, tmp_path):
    keygen(tmp_path / "keys.json")
    keyring = {"path": str(tmp_path / "keys.json")}
    load("a", {"pin": 1}, {"type": "encrypt", "fields": ["pin"], "keyring": keyring})
    sides = str(tmp_path / "in.jsonl"), str(tmp_path / "all")
    assert compare(*sides, keyring=keyring).summary.verdict == "match"
    with pytest.raises(JobError, match="keyring"):
        compare(*sides)
    load("b", {"pin": 1})
    with pytest.raises(DataError, match="'pin' is not encrypted as it is in"):
        compare(*sides, keyring=keyring)


def test_parts_with_no_manifest_or_beside_other_files_are_refused(load, tmp_path):
    load("a", {"id": 1}, kind="jsonl")
    (other := tmp_path / "all" / "other.jsonl").write_text("{}")
    with pytest.raises(JobError, match=r"both datasets and other files, such as .*other\.jsonl"):
        read(tmp_path / "all")
    other.unlink()
    (tmp_path / "all" / "a" / "_manifest.json").unlink()
    with pytest.raises(JobError, match=r"all/a: it has no _manifest"):
        read(tmp_path / "all" / "*" / "*.jsonl")
