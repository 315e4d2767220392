"""Small files that would take all the memory or time there is."""

import bz2
import lzma
import zlib

import pyarrow as pa
import pytest

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.formats.avro import container, decode
from tests.support.avro import fields, long, raw_file, sized
from tests.support.capped import read_capped
from tests.support.datasets import read

COMPRESS = {
    "deflate": lambda data: zlib.compress(data, wbits=-15),
    "bzip2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "zstandard": lambda data: pa.compress(data, "zstd", asbytes=True),
    "snappy": lambda data: pa.compress(data, "snappy", asbytes=True) + zlib.crc32(data).to_bytes(4),
}


@pytest.mark.parametrize("codec", COMPRESS)
def test_decompressed_size(tmp_path, monkeypatch, codec):
    monkeypatch.setattr(container, "MAX_BLOCK_BYTES", 2**16)
    at_limit, past = (
        raw_file(tmp_path / f"{rows}.avro", fields(v="int"), (rows, COMPRESS[codec](bytes(rows))), codec=codec)
        for rows in (2**16, 2**16 + 1)
    )
    assert read(at_limit)[1].num_rows == 2**16
    with pytest.raises(DataError, match="past the limit"):
        read(past)


@pytest.mark.parametrize("codec", COMPRESS)
def test_a_compressed_block_that_lacks_its_end(tmp_path, codec):
    path = raw_file(tmp_path / "a.avro", fields(v="int"), (99, COMPRESS[codec](bytes(99))[:-2]), codec=codec)
    with pytest.raises(DataError, match="cannot be decompressed"):
        read(path)


def test_record_size(tmp_path, monkeypatch):
    monkeypatch.setattr(decode, "MAX_RECORD_BYTES", 100)
    with pytest.raises(DataError, match="a record is larger than the limit"):
        read(raw_file(tmp_path / "a.avro", fields(v="bytes"), (2, sized(b"") + sized(bytes(100)))))


def nested(levels):
    return {"type": "array", "items": nested(levels - 1)} if levels else "int"


def test_depth_of_a_schema(tmp_path):
    deepest = raw_file(tmp_path / "a.avro", fields(v=nested(100)), (1, long(1) * 101 + bytes(100)))
    assert str(read(deepest)[1]["v"].to_pylist()) == f"{'[' * 101}1{']' * 101}"
    with pytest.raises(DataError, match="deeper than the limit of 100"):
        read(raw_file(tmp_path / "b.avro", fields(v=nested(101))))


@pytest.mark.parametrize("levels", [101, 100_000])
def test_depth_of_recursive_values(tmp_path, levels):
    def chain(length):
        return raw_file(tmp_path / "a.avro", fields(next=["null", "Row"]), (1, long(1) * length + long(0)))

    assert read(chain(100))[1]["next"][0].as_py().count("{") == 100
    with pytest.raises(DataError, match=r"a\.avro: .*deeper than the limit of 100"):
        read(chain(levels))


def test_a_schema_that_doubles_at_each_level(tmp_path):
    schema = fields(v="null") | {"name": "R0"}
    for level in range(1, 40):
        schema = fields(a=schema, b=f"R{level - 1}") | {"name": f"R{level}"}
    with pytest.raises(DataError, match="limit of 100,000 types"):
        read(raw_file(tmp_path / "a.avro", schema))


@pytest.mark.parametrize(
    ("schema", "codec", "cause"),
    [
        (fields(v="int"), "lzo", "the codec 'lzo' is unknown"),
        (fields(v="Other"), "null", "the type 'Other' is not defined"),
        (fields(v={"type": "array"}), "null", "a type lacks an attribute"),
        (fields(**{f"f{number}": "int" for number in range(10_001)}), "null", "limit of 10,000 columns"),
    ],
    ids=["codec", "name", "attribute", "columns"],
)
def test_headers_that_cannot_be_used(tmp_path, schema, codec, cause):
    with pytest.raises(DataError, match=rf"a\.avro: .*{cause}"):
        read(raw_file(tmp_path / "a.avro", schema, codec=codec))


@pytest.mark.parametrize("rows", [1, 30])
def test_arrays_in_many_runs(tmp_path, rows):
    def runs(count):
        return b"".join((long(1) if n % 2 else long(-1) + long(1)) + long(n) for n in range(count)) + long(0)

    data = b"".join(runs(row + 5) + long(7) for row in range(rows))
    path = raw_file(tmp_path / "a.avro", fields(v=nested(1), after="int"), (rows, data))
    assert read(path)[1].to_pylist() == [{"v": list(range(row + 5)), "after": 7} for row in range(rows)]


def test_small_files_under_a_cap_on_memory_and_time(tmp_path):
    nulls, zeros = fields(v={"type": "array", "items": "null"}), COMPRESS["zstandard"](bytes(2**24))
    cases = [
        (fields(v=nested(1)), (1, (long(1) + long(0)) * 500_000 + long(0)), "null", "read 1 rows"),
        (nulls, (1, long(2**23) * 1000 + long(0)), "null", "is damaged"),
        (nulls, (32, (long(2**18) * 1000 + long(0)) * 32), "null", "is damaged"),
        (fields(v="bytes"), (1000, zeros * 512), "zstandard", "500 times its compressed size"),
        (fields(v="boolean"), (2**28, zeros * 16), "zstandard", "16,777,216 records"),
    ]
    files = [
        raw_file(tmp_path / f"{number}.avro", schema, block, codec=codec)
        for number, (schema, block, codec, _) in enumerate(cases)
    ]
    for outcome, (*_, expected) in zip(read_capped(files, seconds=15), cases, strict=True):
        assert expected in outcome
