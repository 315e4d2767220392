"""Bytes stay apart from their base64 strings, and sets from lists, through a source's steps."""

from itertools import count

import pyarrow as pa
import pytest

from airflow_provider_megadiff import compare
from tests.support.dynamodb import write_export
from tests.support.ingest import batch, cast, cleanse, derive, rows_of, tag, validate

BYTES, STRING = {"B": "AA=="}, {"S": "AA=="}
SET = {"SS": ["a", "b"]}


def listed(*strings):
    return {"L": [{"S": string} for string in strings]}


STEPS = {
    "filter": [{"type": "filter", "where": "id > 0"}],
    "select": [{"type": "select", "columns": ["v", "id"]}],
    "cast": [cast({"id": "long"})],
    "open cast": [cast({"v": {"x": "any", "n": "string"}})],
    "checks": [tag(primary_key=["id"]), validate(required=["v"])],
    "cleanse": [cleanse(nested=True, pattern="x", replacement="a")],
    "batch": [batch(keep=["id"], into="all", container="record")],
    "derive": [derive({"name": "v", "source": "v.x"})],
    "sql": [derive({"name": "v", "sql": "v.x"})],
    "python": [lambda rows: rows],
}


@pytest.fixture
def export(tmp_path):
    numbers = count()

    def write(values, steps=()):
        items = [{"id": {"N": str(n)}, "v": {"M": {"x": v, "n": {"N": "1"}}}} for n, v in enumerate(values, 1)]
        return write_export(tmp_path / str(next(numbers)), [items]) | {"steps": steps}

    return write


@pytest.mark.parametrize("steps", STEPS.values(), ids=STEPS)
def test_marks_survive(export, steps):
    left = export([BYTES, BYTES, SET, listed("a", "b")], steps)
    right = export([BYTES, STRING, listed("b", "a"), listed("b", "a")], steps)
    summary = compare(left, right, keys=["id"]).summary
    assert (summary.equal, summary.changed) == (2, 2)


def test_the_elements_of_a_binary_set_are_bytes(export):
    steps = [{"type": "explode", "field": "v.x"}]
    left = export([{"BS": ["AA=="]}] * 2, steps)
    summary = compare(left, export([{"L": [BYTES]}, {"L": [STRING]}], steps), keys=["id"]).summary
    assert (summary.equal, summary.changed) == (1, 1)


def test_an_expression_sees_bytes_as_bytes(export):
    steps = [derive({"name": "v", "sql": "coalesce(v.x)"})]
    assert compare(export([BYTES], steps), pa.table({"id": [1], "v": [b"\0"]})).summary.verdict == "match"


def test_no_mark_is_stored(jobs, export):
    encrypt = {"type": "encrypt", "fields": ["v.n"], "keyring": jobs.keyring}
    encrypted = jobs.run(export([BYTES, {"BS": ["AA=="]}]), encrypt).dataset
    decrypted = jobs.rows(encrypted, {"type": "decrypt", "keyring": jobs.keyring})
    assert [row["v"]["x"] for row in decrypted] == ["AA==", ["AA=="]]
    result = jobs.run(export([BYTES, SET]), cast({"v": {"x": "array<any>", "n": "any"}}), quarantine=jobs.quarantine)
    assert [rows_of(source)[0]["v"]["x"] for source in (result.quarantine, result.dataset)] == ["AA==", ["a", "b"]]
