"""Avro files made without megadiff: by fastavro, or byte by byte. Also random schemas with values."""

import base64
import io
import json
from itertools import count

import fastavro
from hypothesis import strategies as st

from airflow_provider_megadiff.values.json import reference
from tests.support.strategies import awkward_text


def fields(**types):
    return {"type": "record", "name": "Row", "fields": [{"name": name, "type": own} for name, own in types.items()]}


def avro_file(path, schema, rows, **options):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        fastavro.writer(file, schema, rows, **options)
    return path


def long(number):
    file = io.BytesIO()
    fastavro.schemaless_writer(file, "long", number)
    return file.getvalue()


def sized(data):
    return long(len(data)) + data


def raw_file(path, schema, *blocks, codec="null"):
    """Each block is a number of rows, and bytes."""
    marker = b"sixteen bytes..."
    metadata = b"".join(map(sized, [b"avro.schema", json.dumps(schema).encode(), b"avro.codec", codec.encode()]))
    body = b"".join(long(rows) + sized(data) + marker for rows, data in blocks)
    path.write_bytes(b"Obj\1" + long(2) + metadata + long(0) + marker + body)
    return path


def by_fastavro(folder):
    """The schema and rows of every Avro file in a folder, as a tool that knows no manifest finds them."""
    readers = [fastavro.reader(io.BytesIO(file.read_bytes())) for file in sorted(folder.glob("*.avro"))]
    return json.loads(readers[0].metadata["avro.schema"]), [row for reader in readers for row in reader]


def canonical_text(value):
    """The canonical text of a value that fastavro gives."""
    return reference.canonical(json.dumps(value, default=lambda data: base64.b64encode(data).decode()))


_PRIMITIVES = {
    "boolean": st.booleans(),
    "int": st.integers(-(2**31), 2**31 - 1),
    "long": st.integers(0, 63).flatmap(lambda bits: st.sampled_from([2**bits - 1, -(2**bits), 2**bits // 3])),
    "float": st.sampled_from([0.5, -2.25, float("inf")]),
    "double": st.floats(-1e15, 1e15) | st.just(float("nan")),
    "string": awkward_text | st.just("x" * 200),
    "bytes": st.binary(max_size=3),
}


def _avro_type(draw, kind, depth, names):
    """A type, and the strategy of its values."""

    def inner(kind=None):
        nested = ["array", "map", "record", "union"] * 2 * (depth < 3)
        return _avro_type(
            draw, kind or draw(st.sampled_from([*nested, *_PRIMITIVES, "enum", "fixed"])), depth + 1, names
        )

    named = {"type": kind, "name": f"T{next(names)}"}
    match kind:
        case None:
            return inner()
        case "enum":
            return named | {"symbols": [f"S{number}" for number in range(70)]}, st.sampled_from(["S0", "S69"])
        case "fixed":
            return named | {"size": 2}, st.binary(min_size=2, max_size=2)
        case "array":
            item, values = inner()
            return {"type": kind, "items": item}, st.lists(values, max_size=3)
        case "map":
            item, values = inner()
            return {"type": kind, "values": item}, st.dictionaries(awkward_text, values, max_size=2)
        case "record":
            own = {name: inner() for name in "ab"[: draw(st.integers(0, 2))]}
            record = fields(**{name: field for name, (field, _) in own.items()}) | named
            return record, st.fixed_dictionaries({name: values for name, (_, values) in own.items()})
        case "union":
            kinds = st.sampled_from(["null", "null", "long", "boolean", "string", "array", "record"])
            branches = list(map(inner, draw(st.lists(kinds, min_size=1, max_size=3, unique=True))))
            return [branch for branch, _ in branches], st.one_of([values for _, values in branches])
    return kind, _PRIMITIVES.get(kind, st.none())


@st.composite
def schemas_and_values(draw):
    avro_type, values = _avro_type(draw, None, 0, count())
    return avro_type, draw(st.lists(values, min_size=1, max_size=4))
