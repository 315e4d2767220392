"""The cutting of MySQL's packets into cells, on generated and on damaged bytes."""

from random import Random

import pytest

from airflow_provider_megadiff.stores.sql.mysql.protocol import Channel, ProtocolError, ServerError
from tests.support.damage import damage_bytes

END = b"\xfe\0\0\0\0"


def encode(cell):
    if cell is None:
        return b"\xfb"
    return (bytes([len(cell)]) if len(cell) < 251 else b"\xfc" + len(cell).to_bytes(2, "little")) + cell


def frame(columns, rows):
    definition = b"".join(map(encode, [b"def", b"", b"", b"", b"n", b"n"])) + b"\x0c" + bytes(12)
    packets = [bytes([columns]), *[definition] * columns, END, *rows, END]
    return b"".join(len(own).to_bytes(3, "little") + bytes([number]) + own for number, own in enumerate(packets, 1))


class Reply:
    """Stands for a socket, and gives its bytes a few at a time."""

    def __init__(self, data, step):
        self._pieces = (data[start : start + step] for start in range(0, len(data), step))

    def sendall(self, data):
        pass

    def recv(self, size):
        return next(self._pieces, b"")


def read(data, step=1000):
    channel, rows = Channel(Reply(data, step)), []
    columns = len(channel.execute("SELECT"))
    for cells in channel.read_rows(columns) if columns else ():
        rows += map(list, zip(*(own.to_pylist() for own in cells), strict=True))
    return rows


@pytest.mark.parametrize(
    "row", [b"", b"\1a", b"\1a\1b\1c", b"\1a\5b", b"\1a\xfc", b"\1a\xfd\xff\xff\x7f", b"\1a\xfe" + b"\xff" * 8, b"\xfe"]
)
def test_a_row_whose_cells_do_not_fill_it_is_refused(row):
    with pytest.raises(ProtocolError):
        read(frame(2, [b"\1x\1y", row, b"\1x\1y"]))


def test_generated_rows_are_read_and_damage_changes_none_that_it_missed():
    random = Random(1)
    for _ in range(600):
        columns = random.randint(1, 3)
        cells = [None, *(random.randbytes(size) for size in (0, 1, 5, 250, 251))]
        rows = [random.choices(cells, k=columns) for _ in range(3)]
        packets = [b"".join(map(encode, row)) for row in rows]
        assert read(frame(columns, packets), random.choice([7, 1000])) == rows
        try:
            first, _, last = read(frame(columns, [packets[0], damage_bytes(random, packets[1]), packets[2]]))
            assert [first, last] == rows[::2]
            read(damage_bytes(random, frame(columns, packets)))
        except (ConnectionError, ServerError):
            pass
