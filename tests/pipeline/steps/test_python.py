import pyarrow as pa
import pytest

from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.values.schema import ColumnKind
from tests.support import datasets
from tests.support.ingest import cast, python, rows_of, tag


def own(name, **options):
    return python(function=f"tests.support.own_steps:{name}", options=options)


def test_a_function_adds_columns_and_the_others_keep_their_kind_and_tags(jobs):
    result = jobs.run("id,name\n1,ann\n", tag(primary_key="id"), own("shout", column="name", into="loud"))
    schema, _ = datasets.read(result.dataset)
    assert rows_of(result.dataset) == [{"id": "1", "name": "ann", "loud": "ANN"}]
    assert (schema["id"].kind, schema["loud"].kind, schema.primary_key) == (
        ColumnKind.UNTYPED,
        ColumnKind.TYPED,
        (("id",),),
    )


def test_documents_are_json_columns_and_come_back_canonical(jobs):
    dataset = jobs.run([{"doc": [1, "a"]}], own("respell")).dataset
    assert datasets.texts(*datasets.read(dataset)) == {"doc": ['[1,"a"]'], "new": ['{"a":2,"b":1}']}


def test_rows_keep_their_places_when_a_function_drops_or_repeats_them(jobs):
    table = pa.table({"n": [0, 1, 2, 3], "items": [["x"], ["1", "2"], [], ["3", "x"]]})
    result = jobs.run(table, own("above", limit=0), own("explode"), cast({"item": "int"}), quarantine=jobs.quarantine)
    assert rows_of(result.dataset) == [{"n": 1, "item": 1}, {"n": 1, "item": 2}, {"n": 3, "item": 3}]
    assert [(row["n"], row["_place"][-5:]) for row in rows_of(result.quarantine)] == [(3, "row 4")]


def test_a_function_can_reject_rows(jobs):
    with pytest.raises(DataError, match=r"row 2: step 1 \(python\), field 'n': it is odd"):
        jobs.run(pa.table({"n": [0, 1, 2]}), own("refuse_odd"))
    assert jobs.rows(pa.table({"n": [0, 1, 2]}), own("refuse_odd"), quarantine=jobs.quarantine) == [{"n": 0}, {"n": 2}]


def test_an_exception_is_quoted_unless_it_may_hold_a_protected_value(jobs):
    step = own("as_numbers", column="email")
    with pytest.raises(DataError, match=r"line 2: step 1 .* raised ValueError \(.*own_steps.py, line \d+\).*ann@"):
        jobs.run("email\nann@example.com\n", step)
    for field in ("email", "number"):
        encrypt = {"type": "encrypt", "fields": field, "keyring": jobs.keyring, "clear": "number"}
        with pytest.raises(DataError, match="raised ValueError") as error:
            jobs.run("email\nann@example.com\n", step, encrypt)
        assert "ann@" not in str(error.value)


def test_a_new_column_is_protected_if_any_input_is(jobs):
    source = jobs.source("id,email\n1,a\n") | {"protect": "email"}
    schema = jobs.schema(source, own("shout", column="email", into="loud"))
    assert [column.name for column in schema.columns if column.protected] == ["email", "loud"]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (own("missing"), "cannot be imported"),
        (python(function="no such module"), "cannot be imported"),
        (own("nothing"), "gave a NoneType"),
        (own("first_row"), r"gave 1 rows for 2.*\(batch, rows\)"),
        (own("untyped"), "State the type"),
        (own("above", limt=1), "TypeError.*limt"),
    ],
)
def test_a_function_that_breaks_the_protocol_is_refused(jobs, step, message):
    with pytest.raises(JobError, match=message):
        jobs.run(pa.table({"n": [1, 2]}), step)
