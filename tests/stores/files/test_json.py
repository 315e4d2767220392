"""JSON files: every shape gives the same exact rows, and no malformed or cut-off file gives any."""

import json

import pytest
from hypothesis import given, strategies as st

from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.values.json import reference
from tests.support.files import opened, places, read
from tests.support.strategies import json_texts

pytestmark = pytest.mark.usefixtures("any_size")

SHAPES = {
    "lines": lambda rows: "".join(f"{row}\n" for row in rows),
    "lines from Windows": lambda rows: "\ufeff" + "\r\n\r\n".join(rows),
    "run together": "".join,
    "array": lambda rows: f"[{','.join(rows)}]",
    "indented array": lambda rows: "\ufeff\n[\n  " + " ,\n  ".join(rows) + "\n]\n\n",
    "arrays": lambda rows: "".join(f"[{row}]\n" for row in rows),
}


@given(values=st.lists(json_texts, max_size=6), shape=st.sampled_from(list(SHAPES)))
def test_every_shape_gives_canonical_text(write, values, shape):
    file = write("a.json", SHAPES[shape]([f'{{"v": {value}, "n": {n}}}' for n, value in enumerate(values)]))
    assert [(row["n"], row.get("v", "null")) for row in read(file)] == [
        (str(n), reference.canonical(value)) for n, value in enumerate(values)
    ]


def test_numbers_are_exact(write):
    file = write("a.json", '{\n"a": 9007199254740993,\n"b": [0.10000000000000000001, 1.0e2, NaN, 1e400]\n}')
    assert read(file) == [{"a": "9007199254740993", "b": "[0.10000000000000000001,100,NaN,1e400]"}]


def test_fields_are_discovered_from_all_rows_or_listed(write):
    file = write("a.jsonl", '{"a":1,"a":2}\n' * 9 + '{"\\u0061":3,"A":4,"null":null,"a.b":""}\n')
    assert read(file) == [{"a": "2"}] * 9 + [{"a": "3", "A": "4", "a.b": '""'}]
    with opened(file, type="json", fields=["null", "never"]) as reading:
        assert reading.schema.names == ["null", "never"]
        batches = [batch for split in reading.splits for batch in split.read()]
    assert sum(batch.num_rows for batch in batches) == 10
    assert {name for batch in batches for name in batch.schema.names} == {"null"}


@pytest.mark.parametrize("content", ["", " \n", "[]", "[ \n ]\n"])
def test_an_empty_file_has_no_rows(write, content):
    assert read(write("a.json", content)) == []


@pytest.mark.parametrize("shape", ["lines", "indented array"])
def test_a_large_file_is_cut_between_rows(write, tiny, shape):
    file = write("a.json", SHAPES[shape]([f'{{"n":{n},"v":[{{}},{{}}]}}' for n in range(30)]))
    with opened(file) as reading:
        assert len(reading.splits) > 2
    assert [row["n"] for row in read(file)] == [str(n) for n in range(30)]
    assert places(file) == [f"a.json, line {n + (1 if shape == 'lines' else 3)}" for n in range(30)]


PAGES = [
    {"id": "before", "data": [{"rows": [{"n": 1}, {"n": 2, "id": "own"}]}], "meta": {"page": 1.50}},
    {"meta": {"page": 2}, "data": [{"rows": []}]},
    {"data": [{"rows": None}]},
    {"data": [{"other": [{"n": 0}], "rows": {"n": 3}}]},
    {"data": [{"rows": [{"n": 4}]}], "id": "after"},
]


@pytest.mark.parametrize("layout", ["lines", "indented", "files"])
def test_envelope_values_reach_each_row(write, tmp_path, layout):
    if layout == "files":
        for number, page in enumerate(PAGES):
            write(f"{number}.json", json.dumps(page))
    else:
        write("a.json", "\n".join(json.dumps(page, indent=1 if layout == "indented" else None) for page in PAGES))
    assert read(tmp_path, type="json", data_field="data[0].rows", envelope={"id": "id", "page": "meta.page"}) == [
        {"n": "1", "id": '"before"', "page": "1.5"},
        {"n": "2", "id": '"own"', "page": "1.5"},
        {"n": "3"},
        {"n": "4", "id": '"after"'},
    ]


@pytest.mark.parametrize("documents", [1, 3])
def test_columns_come_in_the_order_written(write, documents):
    file = write("a.json", '{"rows":[{"z":1,"a":2}]}\n' * documents)
    assert [list(row) for row in read(file, type="json", data_field="rows")] == [["z", "a"]] * documents


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"rws": [{"a": 1}]}', "line 1: this document has nothing at 'rows'. Check 'data_field'"),
        ('[{"a": 1}]', "line 1: this document has nothing at 'rows'"),
        ('{"rows": 5}', "line 1: a row must be a JSON object"),
        ('{"rows": [{"a": 1}], "rows": [{"a": 2}]}', "line 1: this document has 'rows' twice"),
        ('{\n"rows": [\n{"a": 1}\n],\n"b" 1}', "line 5: this is not valid JSON"),
        ('{\n"b": tru,\n"rows": [\n{"a": 1}\n]}', "line 2: this is not valid JSON"),
    ],
)
def test_faults_around_the_rows(write, content, message):
    with pytest.raises(DataError, match=message):
        read(write("a.json", content), type="json", data_field="rows")


def test_the_path_to_the_rows_has_no_wildcard(write):
    with pytest.raises(JobError, match="'data_field' must lead to one value"):
        read(write("a.json", "{}"), type="json", data_field="a[*].b")


LINES = '{"a":"secret"}\n' * 9
ITEMS = "[" + '{"a":"secret"},\n' * 9


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINES + '{"a":"secret', "line 10: .*cut off"),
        (LINES + '{"a":secret}\n' + LINES, "line 10: this is not valid JSON"),
        (LINES + '{"a":1,}\n', "line 10: this is not valid JSON"),
        (LINES + '{"a":01}\n', "line 10: this is not valid JSON"),
        (LINES + '{"a":"\\x"}\n', "line 10: this is not valid JSON"),
        (LINES + '{"a":"\t"}\n', "line 10: this is not valid JSON"),
        (LINES + '{"a":"secret}\n' + LINES, "line 10: this is not valid JSON"),
        (LINES + '{"a":1},\n' + LINES, "line 10: this is not valid JSON"),
        (LINES + '"secret"\n' + LINES, "line 10: a row must be a JSON object"),
        (LINES.encode() + b'{"a":"\xe9"}', "line 10: this is not UTF-8"),
        (LINES.encode("utf-16"), "line 1: .*'encoding"),
        (LINES + '{"a":' + "[" * 200 + "]" * 200 + "}", "line 10: .*deeper than the limit"),
        (ITEMS, "line 10: .*cut off"),
        (ITEMS + "]", "line (9|10): this is not valid JSON"),
        (ITEMS + ",{}]", "line (9|10): this is not valid JSON"),
        (ITEMS + "{} {}]", "line 10: this is not valid JSON"),
        (ITEMS + "{}}", "line 10: this is not valid JSON"),
        (ITEMS + "{}]]", "line 10: this is not valid JSON"),
        (ITEMS + "null]", "line 10: a row must be a JSON object"),
    ],
    ids=lambda value: ascii(value[-24:]),
)
def test_faults_are_refused_by_line_and_show_no_value(write, content, message):
    with pytest.raises(DataError, match=rf"a\.json, {message}") as caught:
        read(write("a.json", content))
    assert "secret" not in str(caught.value).rpartition("a.json")[2]


WHOLE = '[{"a":[1,{"b":"]}"}]}, {"a":"\\""},\n{"a":{}},{"c":[{},{}]},{"a":1}]'


@pytest.mark.parametrize(("text", "settings"), [(WHOLE, {}), (f'{{"r":{WHOLE},"n":5}}', {"data_field": "r"})])
def test_a_document_cut_off_anywhere_is_refused(write, text, settings):
    assert len(read(write("a.json", text), type="json", **settings)) == 5
    for end in range(1, len(text)):
        with pytest.raises(DataError):
            read(write("a.json", text[:end]), type="json", **settings)


@given(at=st.integers(1, len(WHOLE) - 1), drop=st.integers(0, 1), insert=st.sampled_from(["", *'[]{},:"\\ 1']))
def test_a_damaged_array_is_refused_unless_it_is_still_json(write, at, drop, insert):
    file = write("a.json", text := WHOLE[:at] + insert + WHOLE[at + drop :])
    try:
        expected = [{name: reference.dump(value) for name, value in row.items()} for row in reference.parse(text)]
    except (ValueError, AttributeError):
        with pytest.raises(DataError):
            read(file)
    else:
        assert read(file) == expected
