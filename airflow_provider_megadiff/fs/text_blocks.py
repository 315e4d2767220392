"""Read text files a block at a time as UTF-8, and count their lines for messages."""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.fs.paths import FilePath
from airflow_provider_megadiff.spec.limits import FREE_EXPANSION_BYTES, MAX_EXPANSION, MAX_RECORD_BYTES
from airflow_provider_megadiff.values.arrays import Flags, Indices

BLOCK_BYTES = 2**20

_LF, _CR = b"\n\r"
_SET_ENCODING = "Set 'encoding' to the file's own, such as 'cp1252' or 'utf-16'."
_DECOMPRESS = "Decompress it first."
_SIGNATURES = {
    rb"\x1f\x8b\x08": "compressed with gzip, though its name does not end in .gz. Set 'compression: gzip'.",
    rb"BZh[1-9]1AY&SY": "compressed with bzip2, though its name does not end in .bz2. Set 'compression: bz2'.",
    rb"\x28\xb5\x2f\xfd": "compressed with Zstandard, though its name does not end in .zst. Set 'compression: zstd'.",
    rb"\xfd7zXZ\x00": f"compressed with xz. {_DECOMPRESS}",
    rb"\x04\x22\x4d\x18": f"compressed with LZ4. {_DECOMPRESS}",
    rb"\xff\x06\x00\x00sNaPpY": f"compressed with Snappy. {_DECOMPRESS}",
    rb"PK\x03\x04": "a zip archive or a spreadsheet. Unpack it, or save it as text.",
    rb"PAR1\x15": "a Parquet file. Set 'type: parquet'.",
    rb"Obj\x01": "an Avro file. Set 'type: avro'.",
}
"""The first bytes of binary formats that are often mistaken for text."""


@contextmanager
def translate_decode_errors(path: FilePath, expected: str) -> Iterator[None]:
    """Turn Arrow's errors about a file's content into `DataError`. Their text is left out, since it may quote data."""
    try:
        yield
    except (OSError, UnicodeDecodeError, pa.ArrowException) as error:
        # Arrow reports bad content as a bare OSError. Those of a file system have a number, or a class of their own.
        from_file_system = isinstance(error, OSError) and (error.errno or type(error) is not OSError)
        if from_file_system or isinstance(error, MemoryError):
            raise
        raise DataError(f"{path} is cut off, damaged, or not {expected}. Copy or export it again.") from None


def read_text(path: FilePath, encoding: str, start: int = 0, end: int | None = None) -> Iterator[bytes]:
    """Yield a file's blocks, decompressed and in UTF-8. Only uncompressed UTF-8 can be read as a byte range."""
    with path.open() as file:
        if start:
            file.seek(start)
        blocks = _read_compressed(path, file) if path.codec else _read_plain(path, file, end)
        if encoding == "utf-8":
            yield from blocks
            return
        try:
            yield from (text.encode() for text in codecs.iterdecode(blocks, encoding))
        except UnicodeError:
            raise DataError(f"{path} is not {encoding} text. {_SET_ENCODING}") from None


def _read_plain(path: FilePath, file: BinaryIO, end: int | None) -> Iterator[bytes]:
    while block := file.read(BLOCK_BYTES if end is None else min(BLOCK_BYTES, end - file.tell())):
        if path.is_local:  # before the block is parsed, since a mix of two versions would look malformed
            path.check_version(file)
        if file.tell() == len(block):
            _refuse_binary_format(path, block)
        yield block


def _refuse_binary_format(path: FilePath, start: bytes) -> None:
    """Raise a `DataError` that names the format if the start of a file is that of a known binary one."""
    for signature, cause in _SIGNATURES.items():
        if re.match(signature, start):
            raise DataError(f"{path} is not plain text: it is {cause}")


def _read_compressed(path: FilePath, file: BinaryIO) -> Iterator[bytes]:
    with (
        translate_decode_errors(path, f"compressed with {path.codec}"),
        pa.CompressedInputStream(file, path.codec) as stream,
    ):
        size = 0
        while block := stream.read(BLOCK_BYTES):
            size += len(block)
            if size > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * file.tell()):
                raise DataError(
                    f"{path} grows by more than the limit of {MAX_EXPANSION} times when it is decompressed. "
                    "If that is right, decompress it first."
                )
            yield block
        if not file.tell():  # even empty text compresses to a few bytes
            raise pa.ArrowInvalid


def line_ends(text: bytes) -> Flags:
    """Flag the last byte of each LF, CRLF or CR."""
    data = np.frombuffer(text, np.uint8)
    ends: Flags = data == _LF
    if b"\r" in text:
        ends |= (data == _CR) & ~np.append(ends[1:], False)
    return ends


def lines_at(text: bytes, offsets: Indices) -> Indices:
    """Return the line number of each offset, counting from 0."""
    return np.searchsorted(np.flatnonzero(line_ends(text)), offsets)


class Cursor:
    """A buffer of text that has been read but not yet consumed.

    It refuses to grow past the limit on a record's size.
    """

    def __init__(self, blocks: Iterator[bytes], location: Callable[[int], str]) -> None:
        self.text = b""
        self.line = 0
        self.offset = 0
        """The number of bytes consumed so far."""
        self.ended = False
        """Whether `text` is all that is left."""
        self.location = location
        self._blocks = blocks
        self.fill()

    def fill(self) -> bool:
        """Buffer about a block of text, if that much is left. Return False at the end of the text."""
        if len(self.text) <= BLOCK_BYTES // 2 and not self.ended:
            self._read(BLOCK_BYTES)
        return bool(self.text)

    def grow(self, cure: str) -> None:
        """Double the buffer, which holds no complete record. `cure` ends the error message if the limit is reached."""
        if len(self.text) > MAX_RECORD_BYTES:
            raise self.error(f"a record is longer than the limit of {MAX_RECORD_BYTES // 2**20} MiB. {cure}")
        self._read(min(2 * len(self.text), MAX_RECORD_BYTES) + 1)

    def _read(self, size: int) -> None:
        blocks, buffered = [self.text], len(self.text)
        while buffered < size and not self.ended:
            blocks.append(next(self._blocks, b""))
            buffered += len(blocks[-1])
            self.ended = not blocks[-1]
        self.text = b"".join(blocks)

    def take(self, size: int) -> bytes:
        """Consume and return `size` bytes, which must be whole characters."""
        taken = self.text[:size]
        self.check_encoding(taken)
        self.text = self.text[size:]
        self.line += int(np.count_nonzero(line_ends(taken)))
        self.offset += size
        return taken

    def check_encoding(self, text: bytes) -> None:
        """Raise `DataError` unless `text`, which starts at the cursor, is valid UTF-8."""
        try:
            if not text.isascii():
                text.decode()
        except UnicodeDecodeError as error:
            raise self.error(f"this is not UTF-8 text. {_SET_ENCODING}", error.start) from None

    def skip_byte_order_mark(self) -> None:
        """Consume the UTF-8 byte order mark, if there is one."""
        if self.text.startswith(codecs.BOM_UTF8):
            self.take(len(codecs.BOM_UTF8))

    def whole_lines(self) -> int:
        """Return how many bytes of the buffer are complete lines."""
        # A CR at the very end may be half of a CRLF.
        return len(self.text) if self.ended else max(self.text.rfind(b"\n"), self.text.rfind(b"\r", 0, -1)) + 1

    def count_lines(self) -> int:
        """Consume the rest of the text, and count its line ends."""
        count = 0
        while self.fill():
            size = len(self.text) - (self.text.endswith(b"\r") and not self.ended)
            count += int(np.count_nonzero(line_ends(self.text)[:size]))
            self.text = self.text[size:]
        return count

    def error(self, cause: str, offset: int = 0) -> DataError:
        """Build the error for a problem at an offset in the buffer."""
        return DataError(f"{self.location(self.line + int(np.count_nonzero(line_ends(self.text)[:offset])))}: {cause}")
