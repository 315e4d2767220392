"""The container file: a header, and then blocks of records, each followed by the file's marker."""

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
    """Say which file is at fault."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{file}: {error}") from None
    except SchemaError as error:
        raise DataError(f"{file}: its Avro schema cannot be used: {error}. Mend the program that wrote it.") from None


def damage_error(cause: str) -> DataError:
    return DataError(f"the file is damaged: {cause}. {_CURE}")


class Block(NamedTuple):
    rows: int
    data: bytes


@dataclass(frozen=True)
class Header:
    schema: bytes
    codec: str
    marker: bytes
    length: int
    """The bytes before its marker."""
    calendar: LegacyCalendar | None


def read_header(file: BinaryIO) -> Header:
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
    """The blocks that follow the markers which begin in a range of bytes, still compressed."""
    if not _seek_marker(file, header.marker, max(start, header.length), end):
        return
    while file.tell() - _MARKER_BYTES < end and (first := file.read(1)):
        rows, data = _read_long(file, first), _read_bytes(file, MAX_BLOCK_BYTES)
        if _read(file, _MARKER_BYTES) != header.marker or rows < 0:
            raise damage_error(f"the block that ends at byte {file.tell():,} is not whole")
        yield Block(rows, data)


def blocks(file: BinaryIO, header: Header, start: int, end: int) -> Iterator[Block]:
    for rows, data in read_compressed_blocks(file, header, start, end):
        if rows > _MAX_BLOCK_ROWS:
            raise _too_large()
        limit = min(MAX_BLOCK_BYTES, rows * MAX_RECORD_BYTES, max(FREE_EXPANSION_BYTES, MAX_EXPANSION * len(data)))
        try:
            data = _DECOMPRESS[header.codec](data, limit)
        except (OSError, ValueError, IndexError, zlib.error, lzma.LZMAError):
            raise damage_error(f"the block that ends at byte {file.tell():,} cannot be decompressed") from None
        if len(data) > limit:
            raise _too_large()
        yield Block(rows, data)


def _too_large() -> DataError:
    return DataError(
        f"the file is damaged, or has a block past the limit of {MAX_BLOCK_BYTES >> 20:,} MiB, "
        f"{_MAX_BLOCK_ROWS:,} records, {MAX_RECORD_BYTES >> 20} MiB a record, or {MAX_EXPANSION} times its "
        "compressed size. Write it again with smaller blocks."
    )


def _seek_marker(file: BinaryIO, marker: bytes, start: int, end: int) -> bool:
    for position in range(start, end, _CHUNK_BYTES):
        file.seek(position)
        if not (chunk := file.read(min(_CHUNK_BYTES, end - position) + _MARKER_BYTES - 1)):
            break
        if (found := chunk.find(marker)) >= 0:
            file.seek(position + found + _MARKER_BYTES)
            return True
    return False


def _read(file: BinaryIO, size: int) -> bytes:
    if len(data := file.read(size)) < size:
        raise DataError(f"the file is cut off. {_CURE}")
    return data


def _read_long(file: BinaryIO, first: bytes = b"") -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte, first = (first or _read(file, 1))[0], b""
        value |= (byte & 127) << shift
        if byte < 128:
            return (value >> 1) ^ -(value & 1)
    raise damage_error("a number does not end")


def _read_bytes(file: BinaryIO, limit: int) -> bytes:
    if not 0 <= (size := _read_long(file)) <= limit:
        raise _too_large()
    return _read(file, size)


def _bounded(new_decompressor: Callable[[], Any]) -> Callable[[bytes, int], bytes]:
    def decompress(data: bytes, limit: int) -> bytes:
        decompressor = new_decompressor()
        plain: bytes = decompressor.decompress(data, limit + 1)
        if len(plain) <= limit and not decompressor.eof:
            raise ValueError("cut off")
        return plain

    return decompress


def _unsnappy(data: bytes, limit: int) -> bytes:
    length = next((index + 1 for index, byte in enumerate(data[:5]) if byte < 128), 0)
    size = sum((byte & 127) << 7 * index for index, byte in enumerate(data[:length]))
    if size > limit:
        raise _too_large()
    plain: bytes = pa.decompress(data[:-4], size, "snappy", asbytes=True)
    if zlib.crc32(plain) != int.from_bytes(data[-4:]):
        raise ValueError("wrong checksum")
    return plain


def _unzstd(data: bytes, limit: int) -> bytes:
    stream, plain = pa.CompressedInputStream(pa.BufferReader(data), "zstd"), io.BytesIO()
    while plain.tell() <= limit and (chunk := stream.read(_CHUNK_BYTES)):
        plain.write(chunk)
    return plain.getvalue()


_DECOMPRESS: dict[str, Callable[[bytes, int], bytes]] = {
    "null": lambda data, _: data,
    "deflate": _bounded(lambda: zlib.decompressobj(-zlib.MAX_WBITS)),
    "snappy": _unsnappy,
    "zstandard": _unzstd,
    "bzip2": _bounded(bz2.BZ2Decompressor),
    "xz": _bounded(lzma.LZMADecompressor),
}
_COMPRESS: dict[str, Callable[[bytes], bytes]] = {
    "null": lambda data: data,
    "deflate": lambda data: zlib.compress(data, 1, -zlib.MAX_WBITS),
    "snappy": lambda data: pa.compress(data, "snappy", asbytes=True) + zlib.crc32(data).to_bytes(4),
    "zstandard": lambda data: pa.compress(data, "zstd", asbytes=True),
}


class ContainerWriter:
    def __init__(self, file: BinaryIO, schema: object, codec: str) -> None:
        self._file = file
        self._compress = _COMPRESS[codec]
        # Small blocks are quick to read, side by side. Larger ones compress better.
        self._block_bytes = 2**13 if codec == "null" else 2**15
        self._marker = os.urandom(_MARKER_BYTES)
        entries = (b"avro.schema", json.dumps(schema).encode(), b"avro.codec", codec.encode())
        file.write(_MAGIC + _count(2) + b"".join(_count(len(text)) + text for text in entries) + _count(0))
        file.write(self._marker)

    def write(self, records: pa.Array) -> None:
        data, offsets = arrays.text_bytes(records)
        firsts = np.flatnonzero(np.diff(offsets[:-1] // self._block_bytes, prepend=-1)).tolist()
        for first, end in zip(firsts, [*firsts[1:], len(records)], strict=True):
            block = self._compress(data[offsets[first] : offsets[end]].tobytes())
            self._file.writelines((_count(end - first), _count(len(block)), block, self._marker))


def _count(number: int) -> bytes:
    rest, data = number << 1, bytearray()
    while rest >= 128:
        data.append(rest & 127 | 128)
        rest >>= 7
    return bytes([*data, rest])
