import pyarrow as pa
import pytest

from airflow_provider_megadiff.errors import DataError, TransientError
from airflow_provider_megadiff.values.schema import ColumnKind
from tests.support.postgres import execute
from tests.support.reading import WITH_SERVERS, opened, read_texts, texts_of

pytestmark = WITH_SERVERS

DOCUMENT = None
LONG = "1234567890" * 30
# The declared type, the Arrow type, and each value as SQL reads it and as canonical text.
TYPES = [
    ("boolean", pa.bool_(), {"t": "true", "f": "false"}),
    ("smallint", pa.int16(), {"-32768": "-32768"}),
    ("integer", pa.int32(), {"2147483647": "2147483647"}),
    ("bigint", pa.int64(), {"9007199254740993": "9007199254740993"}),
    ("real", pa.float32(), {"0.1": "0.1", "NaN": "NaN", "-Infinity": "-Infinity"}),
    ("double precision", pa.float64(), {"0.30000000000000004": "0.30000000000000004", "-0": "0", "inf": "Infinity"}),
    ("numeric(18,2)", pa.decimal128(18, 2), {"1234567890123456.01": "1234567890123456.01", "1.10": "1.1"}),
    ("numeric(38,0)", pa.decimal128(38, 0), {"9" * 38: "9" * 38}),
    ("numeric(10,2)", DOCUMENT, {"NaN": "NaN", "1.50": "1.5"}),
    ("numeric(50,10)", DOCUMENT, {"1" * 40 + ".5": "1" * 40 + ".5"}),
    ("numeric(3,-2)", DOCUMENT, {"12345": "12300"}),
    ("numeric(2,5)", DOCUMENT, {"0.00012": "0.00012"}),
    ("numeric", DOCUMENT, {"1.1": "1.1", f"0.{LONG}1": f"0.{LONG}1", "1e200": "1e200", "-inf": "-Infinity"}),
    ("money", pa.decimal128(19, 2), {"1234.56": "1234.56", "-92233720368547758.08": "-92233720368547758.08"}),
    ("char(5)", pa.string(), {"AB": '"AB"', " ": '""'}),
    ("varchar(5)", pa.string(), {"A ": '"A "', "": '""'}),
    ("text", pa.string(), {'é😀"\n': '"é😀\\"\\n"', "None": '"None"'}),
    ("name", pa.string(), {"x": '"x"'}),
    ("bytea", pa.binary(), {"\\x00ff": '"AP8="', "": '""'}),
    ("uuid", pa.uuid(), {"A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11": '"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"'}),
    ("json", DOCUMENT, {'{"b": 1.50, "a": [ ], "b": 1e2}': '{"a":[],"b":100}', "null": None, '"\\u0041"': '"A"'}),
    ("jsonb", DOCUMENT, {f'{{"bb": {LONG[:99]}, "c": null}}': f'{{"bb":{LONG[:99]},"c":null}}', "1.0": "1"}),
    ("date", pa.date32(), {"2024-02-29": '"2024-02-29"', "infinity": '"infinity"', "-infinity": '"-infinity"'}),
    ("date", pa.date32(), {"0001-12-31 BC": '"0000-12-31"', "5874897-12-31": '"+5874897-12-31"'}),
    ("time", pa.time64("us"), {"01:02:03.000004": '"01:02:03.000004"', "24:00": '"24:00:00"'}),
    ("timetz", pa.string(), {"01:02:03+05:30": '"01:02:03+05:30"'}),
    ("timestamp", pa.timestamp("us"), {"2024-03-10 02:30:00.012345": '"2024-03-10T02:30:00.012345"'}),
    ("timestamp", pa.timestamp("us"), {"infinity": '"infinity"', "-infinity": '"-infinity"'}),
    ("timestamptz", pa.timestamp("us", "UTC"), {"1969-01-01 12:00+02": '"1969-01-01T10:00:00Z"'}),
    ("interval", pa.month_day_nano_interval(), {"1 month": '"P1M0DT0S"', "30 days -1.5 s": '"P0M30DT-1.5S"'}),
    ("inet", pa.string(), {"192.0.2.1": '"192.0.2.1"', "2001:db8::/32": '"2001:db8::/32"'}),
    ("macaddr", pa.string(), {"08002B010203": '"08:00:2b:01:02:03"'}),
    ("varbit", pa.string(), {"0101": '"0101"'}),
    ("point", pa.string(), {"1.5, 2": '"(1.5,2)"'}),
    ("int4range", pa.string(), {"[1,3]": '"[1,4)"'}),
    ("tsvector", pa.string(), {"b a": "\"'a' 'b'\""}),
    ("mood", pa.string(), {"ok": '"ok"'}),
    ("pair", pa.string(), {"(1,a)": '"(1,a)"', "(,)": '"(,)"'}),
    ("price", pa.decimal128(6, 2), {"1.5": "1.5"}),
    ("codes", pa.list_(pa.string()), {"{A,BC}": '["A","BC"]'}),
    ("price[]", pa.list_(pa.decimal128(6, 2)), {"{1.5,NULL}": "[1.5,null]"}),
    ("codes[]", DOCUMENT, {'{"{ABC}","{}"}': '[["ABC"],[]]'}),
    ("pair[]", pa.list_(pa.string()), {'{"(1,a)",NULL,"(,)"}': '["(1,a)",null,"(,)"]'}),
    ("int[]", pa.list_(pa.int32()), {"{2,NULL,1}": "[2,null,1]", "{}": "[]", "[0:1]={1,2}": "[1,2]"}),
    ("int[]", DOCUMENT, {"{{1,2},{3,NULL}}": "[[1,2],[3,null]]", "{1,2,3}": "[1,2,3]", "{}": "[]"}),
    ("int[]", DOCUMENT, {"{{{1},{2}},{{3},{4}},{{5},{6}}}": "[[[1],[2]],[[3],[4]],[[5],[6]]]", "{{7}}": "[[7]]"}),
    ("float8[]", DOCUMENT, {"{{NaN},{0.1}}": "[[NaN],[0.1]]"}),
    ("numeric(5,1)[]", DOCUMENT, {"{NaN,1.0}": "[NaN,1]"}),
    ("timestamptz[]", pa.list_(pa.timestamp("us", "UTC")), {"{infinity,NULL}": '["infinity",null]'}),
    ("bytea[]", pa.list_(pa.binary()), {'{"\\\\x00"}': '["AA=="]'}),
    ("jsonb[]", DOCUMENT, {'{"{\\"a\\": 1.0}",NULL,"null"}': '[{"a":1},null,null]'}),
]


@pytest.fixture(scope="module", autouse=True)
def own_types(postgres):
    execute(
        postgres,
        "CREATE TYPE mood AS ENUM ('ok'); CREATE TYPE pair AS (a int, b text); CREATE DOMAIN amount numeric(6,2);"
        "CREATE DOMAIN price amount; CREATE DOMAIN codes char(3)[]",
    )


@pytest.mark.parametrize(("declared", "arrow_type", "values"), TYPES, ids=[declared for declared, *_ in TYPES])
def test_a_type_arrives_exact(postgres, name, declared, arrow_type, values):
    execute(postgres, f"CREATE TABLE {name} (v {declared})")
    execute(postgres, f"INSERT INTO {name} SELECT v::{declared} FROM unnest(%s::text[]) v", [[None, *values, None]])
    with opened({"type": "postgres", "url": postgres, "table": name}) as reading:
        [column] = reading.schema.columns
        assert (DOCUMENT if column.kind is ColumnKind.DOCUMENT else column.type) == arrow_type
        assert [row.get("v") for row in texts_of(reading)] == [None, *values.values(), None]


def test_all_types_may_be_null_or_have_no_row(postgres):
    query = "SELECT " + ", ".join(f"NULL::{declared} c{index}" for index, (declared, *_) in enumerate(TYPES))
    assert read_texts({"type": "postgres", "url": postgres, "query": query}) == [{}]
    assert read_texts({"type": "postgres", "url": postgres, "query": f"{query} WHERE false"}) == []


@pytest.mark.parametrize("value", ["'294276-01-01'::timestamp", "'2562048 hours'::interval"])
def test_a_value_that_arrow_cannot_hold_is_refused(postgres, value):
    with pytest.raises(DataError, match=r"column 'v'.*outside the range.*Cast the column to text"):
        read_texts({"type": "postgres", "url": postgres, "query": f"SELECT {value} v"})


@pytest.mark.parametrize(("declared", "value"), [("numeric(5,2)", "NaN"), ("int[]", "{{1},{2}}")])
def test_a_value_that_needs_another_type_after_planning_is_never_bent(postgres, name, declared, value):
    execute(postgres, f"CREATE TABLE {name} (v {declared})")
    with opened({"type": "postgres", "url": postgres, "table": name}) as reading:
        execute(postgres, f"INSERT INTO {name} VALUES ('{value}')")
        with pytest.raises(TransientError, match="column 'v'"):
            texts_of(reading)
