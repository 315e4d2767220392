"""Random JSON in awkward notations, and random Arrow arrays."""

import json
from decimal import Decimal

import pyarrow as pa
from hypothesis import strategies as st

awkward_text = st.text(st.sampled_from('ab "\\/{}[],:\n\t\x00\x1f\x7fé\uffff😀'), max_size=6)
number_spellings = st.one_of(
    st.from_regex(r"-?(0|[1-9][0-9]{0,24})(\.[0-9]{1,22})?([eE][+-]?[0-9]{1,3})?", fullmatch=True),
    st.sampled_from(["0", "-0", "-0.0", "1.0", "10", "100.00", "1e130", "1e131", "1" + "0" * 131, "NaN", "-Infinity"]),
)
_strings = st.builds(json.dumps, awkward_text, ensure_ascii=st.booleans()) | st.just('"\\ud800"')
_blank = st.sampled_from(["", "", " ", "\n\t"])


def _containers(values):
    member = st.builds("{}{}{}".format, _blank, values, _blank)
    entry = st.builds("{}{}:{}".format, _strings, _blank, member)
    return st.builds("[{}{}]".format, st.lists(member, max_size=4).map(",".join), _blank) | st.builds(
        "{{{}{}}}".format, _blank, st.lists(entry, max_size=4).map(",".join)
    )


json_texts = st.recursive(
    number_spellings | _strings | st.sampled_from(["null", "true", "false"]), _containers, max_leaves=12
)


def _integers(bits):
    return st.integers(-(2 ** (bits - 1)) + 1, 2 ** (bits - 1) - 1)


def _decimals(precision, scale):
    return st.integers(1 - 10**precision, 10**precision - 1).map(lambda digits: Decimal(f"{digits}e{-scale}"))


SCALARS = {
    pa.bool_(): st.booleans(),
    pa.int8(): _integers(8),
    pa.int32(): _integers(32),
    pa.int64(): _integers(64),
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.float32(): st.floats(width=32),
    pa.float64(): st.floats(),
    pa.decimal128(12, 2): _decimals(12, 2),
    pa.decimal128(38, 38): _decimals(38, 38),
    pa.decimal256(60, 10): _decimals(60, 10),
    pa.string(): awkward_text,
    pa.binary(): st.binary(max_size=5),
    pa.date32(): _integers(20) | _integers(32),
    pa.time32("s"): st.integers(0, 86_399),
    pa.time64("ns"): st.integers(0, 86_400 * 10**9 - 1),
    pa.timestamp("s"): _integers(38) | _integers(64),
    pa.timestamp("ms", "Asia/Tokyo"): _integers(48),
    pa.timestamp("us"): _integers(58) | _integers(64),
    pa.timestamp("ns", "UTC"): _integers(64),
    pa.duration("ms"): _integers(64),
    pa.month_day_nano_interval(): st.tuples(_integers(16), _integers(16), _integers(64)),
}

arrow_types = st.recursive(
    st.sampled_from(list(SCALARS)),
    lambda inner: st.one_of(
        inner.map(pa.list_),
        inner.map(lambda item: pa.map_(pa.string(), item)),
        st.dictionaries(awkward_text.filter(lambda name: "\0" not in name), inner, min_size=1, max_size=3).map(
            pa.struct
        ),
    ),
    max_leaves=4,
)


def values_of(data_type):
    if pa.types.is_struct(data_type):
        values = st.fixed_dictionaries({field.name: values_of(field.type) for field in data_type})
    elif pa.types.is_map(data_type):
        values = st.dictionaries(awkward_text, values_of(data_type.item_type), max_size=3)
        values = values.map(lambda entries: sorted(entries.items()))
    elif pa.types.is_list(data_type):
        values = st.lists(values_of(data_type.value_type), max_size=3)
    else:
        values = SCALARS[data_type]
    return st.one_of(values, values, st.none())


def arrays_of(data_type):
    """Sliced, since code that reads buffers must honour an array's offset."""
    return st.lists(values_of(data_type), min_size=1, max_size=8).map(lambda values: pa.array(values, data_type)[1:])
