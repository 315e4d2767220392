"""Encode and decode one variable-length integer. `walk` and `primitives` do the same for whole arrays."""

MAX_BYTES = 10


def decode_long(data: bytes, position: int) -> tuple[int, int]:
    """Decode the zigzag varint at a position. Return its value, and the position after it.

    Raises:
        ValueError: The varint is too long.
        IndexError: The data ends inside it.
    """
    value = 0
    for shift in range(0, 7 * MAX_BYTES, 7):
        byte = data[position]
        position += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return (value >> 1) ^ -(value & 1), position
    raise ValueError("more than 64 bits")


def decode_unsigned(data: bytes) -> int:
    """Decode the varint at the start of `data` as an unsigned number, without the zigzag mapping."""
    value, _ = decode_long(data, 0)
    return value << 1 if value >= 0 else ~(value << 1)


def encode_count(count: int) -> bytes:
    """Encode a number that is not negative as a zigzag varint."""
    rest, data = count << 1, bytearray()
    while rest >= 128:
        data.append(rest & 127 | 128)
        rest >>= 7
    return bytes([*data, rest])
