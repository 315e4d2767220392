"""Seeded damage to bytes and to JSON, for tests that a reader gives a value or a clear error."""

import copy

_EDGE_BYTES = b"\x00\x01\x7f\x80\xfa\xfb\xfc\xfd\xfe\xff"
_ODD_VALUES = [None, True, 0, -1, 2**31, 2**63, 10**30, 1.5, "", "x", "[", "-1", "\0", [], [None], [[]], {}, {"x": 1}]


def damage_bytes(random, data):
    """Change, drop, insert or repeat a few bytes, or cut the end off."""
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 1, 2, 4])):
        at = random.randrange(len(data) or 1)
        end, byte = at + random.choice([1, 1, 2, 8]), random.choice([random.randrange(256), *_EDGE_BYTES])
        match random.randrange(6):
            case 0:
                data[at : at + 1] = [byte]
            case 1 | 2:
                data[at : at + 1] = [old ^ 1 << random.randrange(8) for old in data[at : at + 1]]
            case 3:
                data[at:end] = random.choice([b"", data[at:end] * 2])
            case 4:
                data.insert(at, byte)
            case 5:
                del data[at:]
    return bytes(data)


def damage_json(random, document):
    """Drop one member at any depth, or give it a value of another kind."""
    root = [copy.deepcopy(document)]
    parent, key = random.choice(list(_list_members(root)))
    if parent is not root and random.random() < 0.2:
        del parent[key]
    else:
        parent[key] = random.choice(_ODD_VALUES)
    return root[0]


def _list_members(container):
    for key, value in container.items() if isinstance(container, dict) else enumerate(container):
        yield container, key
        if isinstance(value, dict | list):
            yield from _list_members(value)
