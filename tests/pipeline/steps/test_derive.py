import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.jobs.ingest.run import ingest
from tests.support.ingest import derive, rows_of

NOW = "2021-03-16T03:30:00.250Z"


def test_every_formula_works_alike_on_csv_json_and_avro_in_written_order(jobs):
    row = {"url": "https://shop.example/orders/17", "at": "2021-03-04T05:06:07.0089Z", "price": 2.5, "paid": True}
    step = derive(
        {"name": "digits", "type": "regexp", "source": "url", "format": r"/(\p{Digit}+)$"},
        {"name": "number", "type": "integer", "source": "digits"},
        {"name": "ms", "type": "epoc", "source": "at", "truncate_times": True},
        {"name": "day", "type": "date", "source": "at", "timezone": "America/Los_Angeles", "truncate_times": True},
        {"name": "midnight", "type": "epoc", "source": "at", "format": "yyyy-MM-dd", "prefix": True},
        {"name": "text", "type": "string", "source": "price"},
        {"name": "price", "type": "number", "source": "price"},
        {"name": "paid", "type": "boolean", "source": "paid"},
        {"name": "version", "type": "int", "value": 3},
    )
    expected = row | {"digits": "17", "number": 17, "ms": 1614834367008, "day": "2021-03-03"}
    expected |= {"midnight": 1614816000000, "text": "2.5", "price": Decimal("2.5"), "version": 3}
    avro = jobs.run([row], sink=jobs.sink("avro")).path + "/*.avro"
    for source in (f"{','.join(row)}\n{','.join(map(str, row.values()))}\n", [row], avro):
        (found,) = jobs.rows(source, step)
        assert list(found.items()) == list(expected.items())


def test_nested_values_are_pulled_up_from_documents_and_typed_columns(jobs):
    rows = [{"user": {"id": 7, "scores": [1, 2]}}, {"user": {"id": None, "scores": []}}, {"user": None}]
    step = derive(
        {"name": "id", "source": "user.id"},
        {"name": "first", "source": "user.scores[0]"},
        {"name": "second", "type": "string", "source": "user.scores.1"},
    )
    for source in (rows, pa.Table.from_pylist(rows)):
        found = [(row["id"], row["first"], row["second"]) for row in jobs.rows(source, step)]
        assert found == [(7, 1, "2"), (None, None, None), (None, None, None)]


def test_envelope_values_are_pushed_down_but_the_row_comes_first(jobs):
    pages = [
        {"id": "request", "rows": [{"id": "a", "meta": {"page": 0}}, {"other": 1}], "meta": {"page": 1}},
        {"meta": {"page": 2}, "rows": [{"id": "c"}], "shop": "s"},
    ]
    source = {"type": "json", "path": jobs.file("pages.jsonl", "\n".join(map(json.dumps, pages))), "data_field": "rows"}
    step = derive(*({"name": f"_{index}", "source": path} for index, path in enumerate(["id", "meta.page", "shop"])))
    rows = jobs.rows(source, step)
    assert list(rows[0]) == ["id", "meta", "other", "_0", "_1", "_2"]
    assert [(row["_0"], row["_1"], row["_2"]) for row in rows] == [("a", 0, None), ("request", 1, None), ("c", 2, "s")]


def test_the_clock_is_the_runs_own(jobs):
    step = derive(
        {"name": "now", "source": "CurrentDate"},
        {"name": "ms", "type": "epoc", "source": "currentdate"},
        {"name": "back", "type": "epoc", "source": "P2D", "timezone": "America/Los_Angeles"},
        {"name": "today", "type": "date", "source": "P0D", "timezone": "-08:00"},
    )
    (row,) = jobs.rows([{"id": 1}], step, now=NOW)
    assert row == {
        "id": 1,
        "now": "2021-03-16T03:30:00.25Z",
        "ms": 1615865400250,
        "back": 1615622400000,
        "today": "2021-03-15",
    }


def test_the_clock_is_read_once(jobs):
    table = pa.Table.from_batches(pa.table({"n": range(20)}).to_batches(1))
    steps = [derive({"name": name, "source": "currentdate"}) for name in "ab"]
    assert len({row[name] for row in jobs.rows(table, *steps) for name in "ab"}) == 1


@pytest.mark.parametrize(
    ("expression", "expected"),
    [(r"(?<id>\d+)(-)", "12"), (r"(?<=-)(\w)", "x"), (r"\Q12-\E(.)", "x"), ("[(]?([a-b])", "a"), ("(z)?x", "")],
)
def test_regular_expressions_are_javas(jobs, expression, expected):
    field = {"name": "r", "type": "regexp", "source": "v", "format": expression}
    assert [row["r"] for row in jobs.rows([{"v": "ab 12-x"}, {"v": None}], derive(field))] == [expected, None]


def test_no_value_is_invented(jobs):
    field = {"name": "r", "type": "regexp", "source": "v", "format": "([0-9]+)"}
    with pytest.raises(DataError, match=r"line 2: .*field 'r': .x. does not match"):
        jobs.run([{"v": "1"}, {"v": "x"}], derive(field))
    assert jobs.rows([{"v": "x"}], derive(field | {"optional": True})) == [{"v": "x", "r": None}]
    with pytest.raises(DataError, match='"x" is not a date'):
        jobs.run([{"v": "x"}], derive({"name": "r", "type": "epoc", "source": "v"}))


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ({"source": "usr"}, "field 'x': There is no column 'usr'. Did you mean 'user'"),
        ({"source": "user.ID"}, "no row has the source 'user.ID'"),
        ({"source": "user.*"}, "one value in each row"),
        ({"source": "{{shop}}"}, r"variable \{\{shop\}\} has no value"),
        ({"value": "a", "type": "int"}, "is not a plain number"),
        ({"value": "a", "format": "(a)"}, "takes no 'format'"),
        ({"value": "a", "type": "regexp", "format": "a"}, "parentheses"),
        ({"value": "a", "type": "regexp", "format": "(a"}, "not a regular expression"),
        ({"value": "a", "type": "regexp", "format": "([a-z&&[^b]])"}, "set within a set"),
        ({}, "either 'source' or 'value', or else 'sql'"),
    ],
)
def test_a_faulty_field_is_refused(jobs, field, message):
    with pytest.raises(JobError, match=message):
        jobs.run([{"user": {"id": 1}}], derive({"name": "x", **field}))


def test_a_source_may_be_absent_on_request_or_when_there_are_no_rows(jobs):
    fields = [{"name": "x", "source": "a.b", "optional": True}, {"name": "y", "source": "c", "optional": True}]
    assert jobs.rows([{"a": {}}], derive(*fields)) == [{"a": {}, "x": None, "y": None}]
    assert jobs.schema([], derive({"name": "x", "type": "long", "source": "a.b"}))["x"].type == pa.int64()


JOB = """
source: {type: %s, path: "{{region}}.%s"}
units: {region: [emea, apac]}
steps:
  - type: derive
    fields:
      - {name: region, source: "{{region}}"}
      - {name: label, value: "{{shop}}/{{region}}"}
      - {name: shop, source: "{{shop}}"}
sink: {type: jsonl, path: out}
"""


@pytest.mark.parametrize(("kind", "text"), [("csv", "id\n{}\n"), ("json", '{{"id": "{}"}}')])
def test_units_feed_one_dataset_and_fill_variables(jobs, kind, text):
    jobs.file(f"emea.{kind}", text.format(1))
    jobs.file(f"apac.{kind}", text.format(2))
    job = jobs.file("job.yaml", JOB % (kind, kind))
    apac = {"id": "2", "region": "apac", "label": "id/apac", "shop": "id"}
    assert rows_of(ingest(job, variables={"shop": "id"}).dataset) == [
        {"id": "1", "region": "emea", "label": "id/emea", "shop": "id"},
        apac,
    ]
    assert rows_of(ingest(job, variables={"shop": "id", "region": "apac"}).dataset) == [apac]


def ingest_units(folder, emea, apac):
    pq.write_table(pa.table(emea), folder / "emea.parquet")
    pq.write_table(pa.table(apac), folder / "apac.parquet")
    sink = {"type": "avro", "path": folder / "out"}
    return ingest(source=f"{folder}/{{{{region}}}}.parquet", units={"region": ["emea", "apac"]}, sink=sink)


def test_units_may_add_drop_and_widen_columns(tmp_path):
    result = ingest_units(tmp_path, {"id": pa.array([1], pa.int32()), "a": [2]}, {"b": ["x"], "id": [2**40]})
    assert rows_of(result.dataset) == [{"id": 1, "a": 2, "b": None}, {"id": 2**40, "a": None, "b": "x"}]


def test_units_whose_types_have_no_union_are_refused(tmp_path):
    with pytest.raises(DataError, match=r"apac\.parquet: the column 'id' is string here, but long in \S+emea"):
        ingest_units(tmp_path, {"id": [1]}, {"id": ["1"]})
