"""Read the results of MySQL's text protocol into Arrow, with no Python object for a cell.

A result is a series of packets: the number of columns, a definition of each, an end mark, one packet for each row, and
another end mark. A packet starts with three bytes of length and one of sequence. A cell is its length and its bytes.
"""

import socket
import struct
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from airflow_provider_megadiff.runtime.batches import BATCH_ROWS, bytes_per_batch
from airflow_provider_megadiff.values import arrays

_QUERY = b"\x03"
_OK, _NULL, _END, _ERROR = 0x00, 0xFB, 0xFE, 0xFF
_LENGTH_WIDTHS = {0xFC: 2, 0xFD: 3, 0xFE: 8}
"""After one of these bytes, a length follows in so many more."""
_HEADER = 4
_FULL_PACKET = 0xFFFFFF
"""A packet of this length goes on in the next one."""
_END_MARK_LENGTHS = range(5, 9)
"""A longer packet that starts like an end mark is a row with a very long first cell."""
_RECEIVE_BYTES = 2**20
_FIXED_PART = struct.Struct("<xHIBHB2x")
_BINARY_CHARSET = 63
_UNSIGNED_FLAG = 0x20


class ServerError(Exception):
    """An error that the server sent."""

    def __init__(self, code: int, state: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.state = state


class ProtocolError(ConnectionError):
    """What arrived is not a result, so the connection is of no further use."""

    def __init__(self) -> None:
        super().__init__("a reply does not follow MySQL's protocol, so check any proxy in between")


@dataclass(frozen=True)
class Definition:
    """What the server says about one column of a result.

    Attributes:
        name: The column's label.
        type_code: The protocol's number for its type.
        length: Its display width, or for BIT its bits.
        scale: The digits after the point.
        is_unsigned: Whether it is an unsigned number.
        is_binary: Whether it has no character set.
        extended_type: MariaDB's name for a type that the protocol lacks, such as `json` or `uuid`.
    """

    name: str
    type_code: int
    length: int
    scale: int
    is_unsigned: bool
    is_binary: bool
    extended_type: str | None


class Channel:
    """Runs statements on a socket that has logged in.

    Its methods raise `ServerError`, or `OSError` if the connection is lost or a reply is damaged.

    Attributes:
        warnings: How many warnings the last result had.
    """

    def __init__(self, connection: socket.socket) -> None:
        self.warnings = 0
        self._socket = connection
        self._buffer = bytearray()

    def execute(self, statement: str) -> list[Definition]:
        """Send a statement, and return its columns. If there are any, read the rows before the next statement."""
        payload = _QUERY + statement.encode()
        for sequence, start in enumerate(range(0, len(payload) + 1, _FULL_PACKET)):
            piece = payload[start : start + _FULL_PACKET]
            self._socket.sendall(len(piece).to_bytes(3, "little") + bytes([sequence % 256]) + piece)
        first = self._read_packet()
        if first[0] == _OK:
            return []
        count, _ = _read_length(first, 0)
        try:
            definitions = [_parse_definition(self._read_packet()) for _ in range(count)]
        except (ValueError, IndexError, struct.error):
            raise ProtocolError from None
        if not definitions or not _is_end_mark(self._read_packet()):
            raise ProtocolError
        return definitions

    def read_rows(self, columns: int) -> Iterator[list[pa.Array]]:
        """Yield a binary array for each column, a batch at a time. Only the server's end mark ends the result."""
        limit = bytes_per_batch(columns)
        while True:
            starts, end = self._find_rows(limit)
            if starts:
                data = bytes(memoryview(self._buffer)[:end])
                del self._buffer[:end]
                yield _split_cells(data, starts, columns)
                continue
            packet = self._read_packet()
            if _is_end_mark(packet):
                self.warnings = int.from_bytes(packet[1:3], "little")
                return
            yield _split_cells(packet, [0], columns)

    def _find_rows(self, limit: int) -> tuple[list[int], int]:
        """Receive rows until they fill a batch, or until a packet comes that is not a whole row.

        Returns:
            Where each row's cells start in the buffer, and where the last row ends.
        """
        buffer, position = self._buffer, 0
        starts: list[int] = []
        size = len(buffer)
        for _ in range(BATCH_ROWS):  # this loop runs for every row of a table, so it calls as little as it can
            start = position + _HEADER
            if start >= size:
                size = self._receive(start + 1)
            length = buffer[position] | buffer[position + 1] << 8 | buffer[position + 2] << 16
            if buffer[start] >= _END or length == _FULL_PACKET or position >= limit:
                break
            position = start + length
            starts.append(start)
        self._receive(position)
        return starts, position

    def _read_packet(self) -> bytes:
        """Take the next packet, with its continuations."""
        pieces = []
        length = _FULL_PACKET
        while length == _FULL_PACKET:
            self._receive(_HEADER)
            length = int.from_bytes(self._buffer[:3], "little")
            self._receive(_HEADER + length)
            pieces.append(self._buffer[_HEADER : _HEADER + length])
            del self._buffer[: _HEADER + length]
        packet = b"".join(pieces)
        if not packet:
            raise ProtocolError
        if packet[0] == _ERROR:  # its code, a #, the SQLSTATE and the message
            state, message = (text.decode(errors="replace") for text in (packet[4:9], packet[9:]))
            raise ServerError(int.from_bytes(packet[1:3], "little"), state, message)
        return packet

    def _receive(self, size: int) -> int:
        """Fill the buffer to at least this size, and return its size."""
        while len(self._buffer) < size:
            received = self._socket.recv(_RECEIVE_BYTES)
            if not received:
                raise ConnectionError("the server closed the connection")
            self._buffer += received
        return len(self._buffer)


def _is_end_mark(packet: bytes) -> bool:
    return packet[0] == _END and len(packet) in _END_MARK_LENGTHS


def _split_cells(packets: bytes, row_starts: list[int], columns: int) -> list[pa.Array]:
    """Cut rows into columns, by stepping over one cell of all the rows at a time. The cells must fill each row."""
    data = np.frombuffer(packets, np.uint8)
    positions = np.array(row_starts, np.int64)
    row_ends = np.append(positions[1:] - _HEADER, len(data))
    cells = []
    for _ in range(columns):
        first = data.take(positions, mode="clip")
        starts, lengths = positions + 1, first.astype(np.int64)
        is_null = first == _NULL
        lengths[is_null] = 0
        if first.max() > _NULL:
            for mark, width in _LENGTH_WIDTHS.items():
                rows = np.flatnonzero(first == mark)
                digits = (data.take(starts[rows] + byte, mode="clip").astype(np.int64) for byte in range(width))
                lengths[rows] = sum(digit << 8 * byte for byte, digit in enumerate(digits))
                starts[rows] += width
            if first.max() == _ERROR or lengths.min() < 0:
                raise ProtocolError
        if (lengths > row_ends - starts).any():  # Arrow would read past the buffer
            raise ProtocolError
        positions = starts + lengths
        cells.append(arrays.keep(arrays.slices(data, starts, positions).view(pa.binary()), ~is_null))
    if (positions != row_ends).any():
        raise ProtocolError
    return cells


def _read_length(packet: bytes, position: int) -> tuple[int, int]:
    """Read a length, and return it with the position that follows it."""
    width = _LENGTH_WIDTHS.get(packet[position])
    if width is None:
        return packet[position], position + 1
    end = position + 1 + width
    return int.from_bytes(packet[position + 1 : end], "little"), end


def _parse_definition(packet: bytes) -> Definition:
    fixed_start = len(packet) - _FIXED_PART.size
    strings, position = [], 0
    while position < fixed_start:
        length, start = _read_length(packet, position)
        position = start + length
        strings.append(packet[start:position])
    _catalog, _database, _alias, _table, name, _column, *extended = strings
    charset, length, type_code, flags, scale = _FIXED_PART.unpack_from(packet, fixed_start)
    # MariaDB adds a byte that says whether a type or a format follows, and then its length and its name.
    extended_type = extended[0][2 : 2 + extended[0][1]].decode() if any(extended) else None
    is_unsigned, is_binary = bool(flags & _UNSIGNED_FLAG), charset == _BINARY_CHARSET
    return Definition(name.decode(), type_code, length, scale, is_unsigned, is_binary, extended_type)
