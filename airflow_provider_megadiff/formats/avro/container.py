"""Read and write the Avro container format: a header, then blocks of records, each followed by a sync marker."""

import bz2
import io
import json
import lzma
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.formats.avro import varint
from airflow_provider_megadiff.formats.avro.nodes import SchemaError
from airflow_provider_megadiff.formats.julian import LegacyCalendar
from airflow_provider_megadiff.spec.limits import FREE_EXPANSION_BYTES, MAX_BLOCK_BYTES, MAX_EXPANSION, MAX_RECORD_BYTES
from airflow_provider_megadiff.values import arrays

_MAGIC = b"Obj\x01"
_MARKER_BYTES = 16
_CHUNK_BYTES = 2**20
_MAX_BLOCK_ROWS = 2**24
_CURE = "Copy or write the file again."


@contextmanager
def locate_errors(file: object) -> Iterator[None]:
    """Add the file's name to data errors and schema errors."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{file}: {error}") from None
    except SchemaError as error:
        raise DataError(f"{file}: its Avro schema cannot be used: {error}. Fix the program that wrote it.") from None


def damage_error(cause: str) -> DataError:
    """Build the error for a damaged file."""
    return DataError(f"the file is damaged: {cause}. {_CURE}")


class Block(NamedTuple):
    """A block of encoded records, and how many it holds."""

    rows: int
    data: bytes


@dataclass(frozen=True)
class Header:
    """The header of a container file."""

    schema: bytes
    codec: str
    marker: bytes
    length: int
    """The number of bytes before the header's sync marker."""
    calendar: LegacyCalendar | None


def read_header(file: BinaryIO) -> Header:
    """Read and check the header at the start of a file."""
    if file.read(len(_MAGIC)) != _MAGIC:
        raise DataError("this is not an Avro container file. Check the path and the source's type.")
    metadata = {}
    while count := _read_long(file):
        if count < 0:
            _read_long(file)
        for _ in range(abs(count)):
            key = _read_bytes(file, MAX_RECORD_BYTES)
            metadata[key] = _read_bytes(file, MAX_RECORD_BYTES)
            if file.tell() > MAX_RECORD_BYTES:
                raise damage_error("its header does not end")
    codec = metadata.get(b"avro.codec", b"null").decode(errors="replace")
    if codec not in _DECOMPRESS:
        raise DataError(f"the codec {codec[:40]!r} is unknown. Write the file with one of {', '.join(_DECOMPRESS)}.")
    length = file.tell()
    return Header(
        metadata.get(b"avro.schema", b""), codec, _read(file, _MARKER_BYTES), length, LegacyCalendar.of(metadata)
    )


def read_compressed_blocks(file: BinaryIO, header: Header, start: int, end: int) -> Iterator[Block]:
    """Yield the blocks whose preceding marker begins in a byte range, without decompressing them."""
    if not _seek_marker(file, header.marker, max(start, header.length), end):
        return
    while file.tell() - _MARKER_BYTES < end and (first := file.read(1)):
        rows, data = _read_long(file, first), _read_bytes(file, MAX_BLOCK_BYTES)
        if _read(file, _MARKER_BYTES) != header.marker or rows < 0:
            raise damage_error(f"the block that ends at byte {file.tell():,} is incomplete")
        yield Block(rows, data)


def blocks(file: BinaryIO, header: Header, start: int, end: int) -> Iterator[Block]:
    """Yield the decompressed blocks whose preceding marker begins in a byte range."""
    for rows, data in read_compressed_blocks(file, header, start, end):
        if rows > _MAX_BLOCK_ROWS:
            raise _too_large_error()
        limit = min(MAX_BLOCK_BYTES, rows * MAX_RECORD_BYTES, max(FREE_EXPANSION_BYTES, MAX_EXPANSION * len(data)))
        try:
            data = _DECOMPRESS[header.codec](data, limit)
        except (OSError, ValueError, IndexError, zlib.error, lzma.LZMAError):
            raise damage_error(f"the block that ends at byte {file.tell():,} cannot be decompressed") from None
        if len(data) > limit:
            raise _too_large_error()
        yield Block(rows, data)


def _too_large_error() -> DataError:
    return DataError(
        f"the file is damaged, or has a block past the limit of {MAX_BLOCK_BYTES >> 20:,} MiB, "
        f"{_MAX_BLOCK_ROWS:,} records, {MAX_RECORD_BYTES >> 20} MiB a record, or {MAX_EXPANSION} times its "
        "compressed size. Write it again with smaller blocks."
    )


def _seek_marker(file: BinaryIO, marker: bytes, start: int, end: int) -> bool:
    """Move past the first marker that begins in a byte range. Return False if there is none."""
    for position in range(start, end, _CHUNK_BYTES):
        file.seek(position)
        chunk = file.read(min(_CHUNK_BYTES, end - position) + _MARKER_BYTES - 1)
        if not chunk:
            break
        found = chunk.find(marker)
        if found >= 0:
            file.seek(position + found + _MARKER_BYTES)
            return True
    return False


def _read(file: BinaryIO, size: int) -> bytes:
    data = file.read(size)
    if len(data) < size:
        raise DataError(f"the file is cut off. {_CURE}")
    return data


def _read_long(file: BinaryIO, first: bytes = b"") -> int:
    """Read a varint, whose `first` byte may have been read already."""
    data = first or _read(file, 1)
    while data[-1] > 127:
        if len(data) == varint.MAX_BYTES:
            raise damage_error("a number does not end")
        data += _read(file, 1)
    return varint.decode_long(data, 0)[0]


def _read_bytes(file: BinaryIO, limit: int) -> bytes:
    size = _read_long(file)
    if not 0 <= size <= limit:
        raise _too_large_error()
    return _read(file, size)


def _limit_output(new_decompressor: Callable[[], Any]) -> Callable[[bytes, int], bytes]:
    """Build a decompress function that stops one byte past its limit."""

    def decompress(data: bytes, limit: int) -> bytes:
        decompressor = new_decompressor()
        plain: bytes = decompressor.decompress(data, limit + 1)
        if len(plain) <= limit and not decompressor.eof:
            raise ValueError("cut off")
        return plain

    return decompress


def _decompress_snappy(data: bytes, limit: int) -> bytes:
    size = varint.decode_unsigned(data[:5])  # a Snappy block starts with its uncompressed size
    if size > limit:
        raise _too_large_error()
    plain: bytes = pa.decompress(data[:-4], size, "snappy", asbytes=True)
    if zlib.crc32(plain) != int.from_bytes(data[-4:]):
        raise ValueError("wrong checksum")
    return plain


def _decompress_zstd(data: bytes, limit: int) -> bytes:
    stream, plain = pa.CompressedInputStream(pa.BufferReader(data), "zstd"), io.BytesIO()
    while plain.tell() <= limit and (chunk := stream.read(_CHUNK_BYTES)):
        plain.write(chunk)
    return plain.getvalue()


_DECOMPRESS: dict[str, Callable[[bytes, int], bytes]] = {
    "null": lambda data, _: data,
    "deflate": _limit_output(lambda: zlib.decompressobj(-zlib.MAX_WBITS)),
    "snappy": _decompress_snappy,
    "zstandard": _decompress_zstd,
    "bzip2": _limit_output(bz2.BZ2Decompressor),
    "xz": _limit_output(lzma.LZMADecompressor),
}
_COMPRESS: dict[str, Callable[[bytes], bytes]] = {
    "null": lambda data: data,
    "deflate": lambda data: zlib.compress(data, 1, -zlib.MAX_WBITS),
    "snappy": lambda data: pa.compress(data, "snappy", asbytes=True) + zlib.crc32(data).to_bytes(4),
    "zstandard": lambda data: pa.compress(data, "zstd", asbytes=True),
}


class ContainerWriter:
    """Writes a container file. The header is written on construction."""

    def __init__(self, file: BinaryIO, schema: object, codec: str) -> None:
        self._file = file
        self._compress = _COMPRESS[codec]
        # Many small blocks are faster to decode, since they are walked in parallel. Larger ones compress better.
        self._block_bytes = 2**13 if codec == "null" else 2**15
        self._marker = os.urandom(_MARKER_BYTES)
        entries = (b"avro.schema", json.dumps(schema).encode(), b"avro.codec", codec.encode())
        metadata = b"".join(varint.encode_count(len(text)) + text for text in entries)
        file.write(_MAGIC + varint.encode_count(2) + metadata + varint.encode_count(0) + self._marker)

    def write(self, records: pa.Array) -> None:
        """Write a binary array of encoded records, in blocks."""
        data, offsets = arrays.text_bytes(records)
        block_starts = np.flatnonzero(np.diff(offsets[:-1] // self._block_bytes, prepend=-1)).tolist()
        for first, end in zip(block_starts, [*block_starts[1:], len(records)], strict=True):
            block = self._compress(data[offsets[first] : offsets[end]].tobytes())
            self._file.writelines(
                (varint.encode_count(end - first), varint.encode_count(len(block)), block, self._marker)
            )
