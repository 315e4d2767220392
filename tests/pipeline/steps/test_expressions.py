"""SQL expressions, in `filter` and `derive`."""

from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import duckdb
import pyarrow as pa
import pytest
import yaml

from airflow_provider_megadiff import DataError, JobError, compare, ingest
from airflow_provider_megadiff.pipeline.expressions import evaluate
from airflow_provider_megadiff.pipeline.expressions.database import connect
from tests.support.ingest import derive, in_batches, rows_of
from tests.support.leaks import read_all


def where(condition, **settings):
    return {"type": "filter", "where": condition, **settings}


def sql(expression, **settings):
    return derive({"name": "out", "sql": expression, **settings})


def outputs(jobs, data, expression, **settings):
    return [row["out"] for row in jobs.rows(data, sql(expression, **settings))]


def test_a_filter_counts_the_rows_that_it_drops_once(jobs):
    rows = [{"id": 1, "total": 5}, {"id": 2, "total": 0}, {"id": 3}, {"id": 4, "total": 0.5}]
    steps = [where("total > 0"), where("id < 4"), sql("id + 1")]
    result = jobs.run(rows, *steps)
    assert rows_of(result.dataset) == [{"id": 1, "total": 5, "out": 2}]
    assert (result.rows_read, result.skipped["filter"].rows) == (4, 3)
    summary = compare(jobs.source(rows) | {"steps": steps}, result.dataset).summary
    assert (summary.verdict, summary.skipped["left"]["filter"].rows) == ("match", 3)


@pytest.mark.parametrize(
    ("values", "expression", "expected"),
    [
        ("9007199254740993", "v + 1", 9007199254740994),
        ("0.1", "v + 0.2", Decimal("0.3")),
        ("12345678901234567890.123456789", "v * 2", Decimal("24691357802469135780.246913578")),
        ("1e300", "v > 1", True),
        ("1234567890123456789012345678901234567890.5", "v || ''", "1.2345678901234567890123456789012345678905e39"),
        ('{"a": {"b": 1.10000000000000000001}}', "v.a.b + 0", Decimal("1.10000000000000000001")),
        ('[{"q": 2, "p": 0.1}, {"q": 1, "p": 0.1}]', "list_sum([x.q * x.p for x in v])", Decimal("0.3")),
        ('[{"a": 1}, {"a": [0.10]}]', "v[2].a", "[0.1]"),
        ('{"id": 1, "ID": 2}', "v.id * 10 + v.ID", 12),
        ('{"2024-05-01": 7}', "v['2024-05-01']", 7),
        ("[]", "len(v)", 0),
        ("[1]", "list_transform(v, lambda x: x || 'é->')", ["1é->"]),
        ("null", "v + 1", None),
        ("null", "v[1].qty * 2", None),
        ("null", "upper(v['a'].b)", None),
        ('"a#7"', "split_part(V, '#', 2)::bigint", 7),
        ('"x"', "struct_pack(a := v = 'x' and true)", {"a": True}),
    ],
)
def test_documents_arrive_exact(jobs, values, expression, expected):
    source = jobs.file("in.json", f'{{"v": {values}}}')
    (found,) = outputs(jobs, source, expression)
    assert Decimal(found) == Decimal(expected) if "e39" in str(expected) else found == expected


def test_types_come_from_all_the_rows_that_reach_the_expression(jobs):
    rows = [{"kind": "a", "v": 1}, {"kind": "b", "v": "n/a"}, {"kind": "a", "v": 2.5}]
    assert [row["out"] for row in jobs.rows(rows, where("kind = 'a'"), sql("v * 2"))] == [2, 5]
    assert outputs(jobs, rows, "v") == [1, "n/a", Decimal("2.5")]
    with pytest.raises(JobError, match="'v' is seen as text, since no one type holds all its values"):
        jobs.run(rows, sql("v * 2"))


def test_a_field_can_use_an_earlier_one_of_the_same_step(jobs):
    step = derive({"name": "qty", "source": "line.qty"}, {"name": "twice", "sql": "qty * 2", "type": "int"})
    assert jobs.rows([{"line": {"qty": 4}}], step)[0]["twice"] == 8


def test_typed_columns_keep_their_values(jobs):
    moment, key = datetime(2024, 5, 1, 23, 30, tzinfo=UTC), UUID(int=7)
    table = pa.table(
        {"userId": [1], "userid": [2], "at": [moment], "key": pa.array([key.bytes], pa.uuid()), "r": [{"Inner": b"x"}]}
    )
    fields = {
        "sum": "userId * 10 + userid",
        "day": '"at"::date',
        "same": "coalesce(key)",
        "bytes": "r.inner || r.inner",
    }
    step = derive(*({"name": name, "sql": text} for name, text in fields.items()))
    assert [jobs.rows(table, step)[0][name] for name in fields] == [12, "2024-05-01", str(key), "eHg="]
    assert jobs.schema(table, step)["same"].type == pa.uuid()


def test_nanoseconds_are_kept_or_the_row_is_rejected(jobs):
    times = pa.table({"v": pa.array([1], pa.timestamp("ns"))})
    assert outputs(jobs, times, "epoch_ns(v)") == [1]
    with pytest.raises(DataError, match=r"row 2: .*would lose its nanoseconds"):
        jobs.run(pa.table({"v": pa.array([1000, 1], pa.duration("ns"))}), sql("v + v"))


@pytest.mark.parametrize("condition", ["qty = 0", "0 <> qty", "qty in (0, 1)", "qty > 0", "qty = -1"])
def test_a_cell_is_text_until_it_is_cast(jobs, condition):
    with pytest.raises(JobError, match="'qty' is text until it is cast"):
        jobs.run("qty\n0.4\n", where(condition))


@pytest.mark.parametrize(
    "expression",
    [
        "random()",
        "uuid()",
        "now()",
        "current_date",
        "localtimestamp",
        "current_localtimestamp()",
        "today()",
        "ago(interval 1 day)",
        "age(timestamp '2020-01-01')",
        "current_setting('threads')",
        "[random() for x in [1]]",
        "sum(id)",
        "lag(id) over ()",
        "unnest([1, 2])",
        "generate_subscripts([1], 1)",
        "(select 1)",
        "id in (select 1)",
        "(select content from read_text('in.jsonl'))",
        "columns(*)",
        "#1",
        "$1",
        "json_extract('1.5', '$')",
        "id->>'a'",
        "id->'a'",
        "'éé' || id->'a'",
    ],
)
def test_an_expression_sees_one_row_and_nothing_else(jobs, expression):
    with pytest.raises(JobError, match=r"step 1 \(derive\): field 'out': The expression may not use"):
        jobs.run([{"id": 1}], sql(expression, optional=True))


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("1 from 'in.jsonl'", "must be one SQL expression"),
        ("1; select 2", "must be one SQL expression"),
        ("1 union select 2", "must be one SQL expression"),
        ("distinct id", "must be one SQL expression"),
        ("id, 2", "must be one SQL expression"),
        ("id +", "not valid SQL"),
        ("idd + 1", "no column 'idd'. Did you mean 'id'"),
        ("a.c + 1", "No row has the field 'a.c'"),
        ("lowr('A')", "no function 'lowr'"),
        ("lower(id)", "does not fit its fields"),
        ("'1'::bit", "no column can hold"),
    ],
)
def test_a_wrong_expression_is_named_before_any_row_is_written(jobs, expression, message):
    with pytest.raises(JobError, match=message):
        jobs.run([{"id": 1, "a": {"b": 1}}], sql(expression))


def test_the_connection_is_locked_down(jobs):
    with connect() as connection:
        for statement in (f"from read_text('{jobs.file('a.txt', 'a')}')", "set enable_external_access = true"):
            with pytest.raises(duckdb.Error, match=r"disabled|locked"):
                connection.execute(statement)


def test_absent_fields(jobs):
    assert jobs.rows([{"id": 1}], where("deleted_at is null and a.b is null", optional=True)) == [{"id": 1}]
    steps = [where("starts_with(SK, 'a') and total > 0"), sql("items.qty * 2"), where("flag")]
    assert jobs.run([], *steps, sink=jobs.sink() | {"allow_empty": True}).rows_written == 0


def test_and_and_or_guard_what_follows_them(jobs):
    rows = [{"SK": "ORDER#2"}, {"SK": "PROFILE#x"}, {"SK": None}]
    number = "split_part(SK, '#', 2)::int > 1"
    assert outputs(jobs, rows, f"starts_with(SK, 'ORDER#') and {number}") == [True, False, None]
    assert outputs(jobs, rows, f"starts_with(SK, 'PROFILE#') or {number}") == [True, True, None]


def test_a_failing_row_is_rejected_with_its_place(jobs):
    with pytest.raises(DataError, match=r"""in.csv, line 3: step 1 \(derive\), field 'out': "x" makes the expr"""):
        jobs.run("v\n1\nx\n", sql("v::int"))
    with pytest.raises(DataError, match=r"line 2: .*infinite time"):
        jobs.run("v\ninfinity\n", sql("v::date"))


def test_many_failing_rows_take_three_queries(jobs, monkeypatch):
    queries, select = [], evaluate._select
    monkeypatch.setattr(evaluate, "_select", lambda *arguments: queries.append(arguments[2]) or select(*arguments))
    table = pa.table({"v": [["1", "x", None][n % 3] for n in range(3000)]})
    result = jobs.run(in_batches(table, 3000), sql("v::int"), quarantine=jobs.quarantine)
    assert (result.rows_written, result.rows_rejected) == (2000, 1000)
    assert {row["v"] for row in rows_of(result.quarantine)} == {"x"}
    assert [rows for rows in queries if rows] == [3000, 3000, 2000]


def test_protection_follows_a_value_through_expressions(jobs):
    rows = [{"id": 1, "c": {"ssn": "123-45", "city": "Oslo"}}]
    step = derive({"name": "area", "sql": "[left(c.ssn, 3)]"}, {"name": "city", "sql": "upper(c.city)"})
    schema = jobs.schema(jobs.source(rows) | {"protect": ["c.ssn"]}, step, sql("area[1] || id"))
    assert [bool(schema[name].protected) for name in ("area", "out", "city", "id")] == [True, True, False, False]
    with pytest.raises(JobError, match="would store protected data in clear: 'area'"):
        jobs.run(rows, step, {"type": "encrypt", "fields": ["c.ssn"], "keyring": jobs.keyring})


@pytest.mark.parametrize("dropped", [[], [{"type": "select", "drop": ["ssn"]}]])
@pytest.mark.parametrize("how", ["mask", "protect"])
def test_a_comparison_hides_what_is_made_from_a_field_that_it_hides(jobs, how, dropped):
    left = jobs.source([{"id": 1, "ssn": "secret"}]) | {"steps": [sql("ssn || 'x'"), *dropped]}
    right = jobs.source("id,ssn,out\n1,a,b\n") | {"protect": ["ssn"] if how == "protect" else []}
    result = compare(left, right, keys=["id"], rules=[{"path": "SSN", "mask": True}] if how == "mask" else [])
    changes = result.changes.to_arrow().to_pylist()
    assert "out" in [change["path"] for change in changes]
    assert "secret" not in str(changes)


def test_no_failure_quotes_a_protected_value(jobs):
    source = jobs.source("id,ssn\n1,secret-1\n2,7\n") | {"protect": ["ssn"]}
    with pytest.raises(DataError, match="the protected value makes the expression fail") as error:
        jobs.run(source, where("ssn::int > 0"))
    assert "secret" not in str(error.value)
    assert jobs.run(source, where("ssn::int > 0"), quarantine=jobs.quarantine).rows_rejected == 1
    assert "secret" not in str(read_all(jobs.folder / "rejected"))


@pytest.mark.parametrize("value", ["x' or 'a' = 'a", "1 or true", "a\\", "{{other}} ${1}", "*/ true --\n"])
@pytest.mark.parametrize("condition", ["v = '{{v}}'", "v = {{v}} -- not {{v}}", "'<' || v = '<{{ v }}' /* {{v}} */"])
def test_a_variable_stays_one_value(jobs, value, condition):
    job = {"source": jobs.source([{"v": value}, {"v": "other"}]), "steps": [where(condition)]}
    for form in (job, jobs.file("job.yaml", yaml.safe_dump(job))):
        assert rows_of(ingest(form, sink=jobs.sink(), variables={"v": value}).dataset) == [{"v": value}]


def test_variables_as_numbers_and_dates(jobs):
    step = sql(
        "[(n - {{less}})::text, (date '{{day}}' + interval '{{less}} days')::date::text, ${p}]", parameters={"p": "a"}
    )
    (row,) = jobs.rows([{"n": 1}], step, variables={"less": "-2", "day": "2024-05-03"})
    assert row["out"] == ["3", "2024-05-01", "a"]
    with pytest.raises(JobError, match="cannot be a name"):
        jobs.run([{"n": 1}], sql('"{{name}}"'), variables={"name": "n"})
    with pytest.raises(JobError, match="cannot hold a condition"):
        jobs.run([{"n": 1}], where("{{all}}"), variables={"all": "n = 1"})


def test_the_variable_of_a_unit_stays_one_value(jobs):
    for region in ("o'x", "b"):
        jobs.file(f"{region}.csv", "region\no'x\nb\n")
    job = {
        "source": {"type": "csv", "path": str(jobs.folder / "{{r}}.csv")},
        "units": {"r": ["o'x", "b"]},
        "steps": [where("region = {{r}}"), sql("'<{{r}}>'")],
    }
    for form in (job, jobs.file("job.yaml", yaml.safe_dump(job))):
        assert [row["out"] for row in rows_of(ingest(form, sink=jobs.sink()).dataset)] == ["<o'x>", "<b>"]


@pytest.mark.parametrize("expression", ["$€$'{{v}}'$€$", "$a$ $A$ {{v}} $a$", "E'a'\n'{{v}}'"])
def test_a_variable_is_refused_in_every_string_that_has_other_escapes(jobs, expression):
    with pytest.raises(JobError, match="inside plain single quotes"):
        jobs.run([{"n": 1}], sql(expression), variables={"v": "x"})


def test_dollars_in_a_name_open_no_string(jobs):
    (row,) = jobs.rows([{"a$$": "x"}], sql("a$$ || '$$ {{v}}'"), variables={"v": "'"})
    assert row["out"] == "x$$ '"


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("((" * 20 + "b" + " AND b) OR b)" * 20, "nested too deeply"),
        (" + ".join(["n"] * 600), "nested too deeply"),
        ("x'é'", "not valid SQL"),
    ],
    ids=["guards", "sum", "half a character"],
)
def test_an_expression_that_cannot_be_planned_gets_a_clear_error(jobs, expression, message):
    with pytest.raises(JobError, match=message):
        jobs.run([{"n": 1, "b": True}], sql(expression))
