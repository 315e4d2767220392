"""The steps `explode` and `select`, and a plain function as a step."""

import pyarrow as pa
import pytest

from airflow_provider_megadiff import DataError, JobError, PythonStep, compare
from tests.support.ingest import cast, derive, rows_of, step, tag

explode, select = step("explode"), step("select")
ORDERS = [
    {"id": 1, "items": [{"sku": "a"}, None, {"sku": "b"}]},
    {"id": 2, "items": []},
    {"id": 3, "items": None},
    {"id": 4, "items": [{"sku": "c"}]},
]


@pytest.fixture(params=["documents", "typed"])
def as_source(request, jobs):
    return jobs.source if request.param == "documents" else pa.Table.from_pylist


def test_each_element_gets_a_row_and_empty_lists_are_counted(jobs, as_source):
    result = jobs.run(as_source(ORDERS), explode(field="items", position="n"))
    found = [(row["id"], row["n"], row["items"]) for row in rows_of(result.dataset)]
    assert found == [(1, 0, {"sku": "a"}), (1, 1, None), (1, 2, {"sku": "b"}), (4, 0, {"sku": "c"})]
    assert (result.rows_read, result.skipped["empty_list"].rows) == (4, 2)


def test_keep_empty_gives_a_row_of_nulls(jobs, as_source):
    result = jobs.run(as_source(ORDERS[1:]), explode(field="items", position="n", keep_empty=True))
    found = [(row["id"], row["n"], row["items"]) for row in rows_of(result.dataset)]
    assert (found, result.skipped) == ([(2, None, None), (3, None, None), (4, 0, {"sku": "c"})], {})


def test_a_nested_list(jobs, as_source):
    rows = [{"o": {"id": 1, "tags": ["a", "b"]}}, {"o": None}, {"o": {"id": 2, "tags": []}}]
    expected = [{"o": {"id": 1, "tags": "a"}}, {"o": {"id": 1, "tags": "b"}}]
    assert jobs.rows(as_source(rows), explode(field="o.tags")) == expected
    kept = jobs.rows(as_source(rows), explode(field="o.tags", keep_empty=True))
    assert kept == [*expected, {"o": None}, {"o": {"id": 2, "tags": None}}]


def test_what_is_not_a_list(jobs):
    with pytest.raises(DataError, match=r"""line 2: step 1 \(explode\), field 'items': "a" is not a list"""):
        jobs.run([{"items": []}, {"items": "a"}], explode(field="items"))
    with pytest.raises(JobError, match="cast it to json first"):
        jobs.run("items\n[1]\n", explode(field="items"))
    with pytest.raises(JobError, match=r"No row has the field 'o\.tgs'"):
        jobs.run([{"o": {"tags": [1]}}], explode(field="o.tgs"))


def test_a_source_row_is_quarantined_once(jobs):
    rows = [{"v": ["1", "x", "y"]}]
    result = jobs.run(rows, explode(field="v"), cast({"v": "int"}), quarantine=jobs.quarantine)
    assert (result.rows_written, result.rows_rejected, rows_of(result.quarantine)[0]["v"]) == (1, 1, rows[0]["v"])


def test_a_long_list_is_not_copied_for_each_element(jobs):
    rows = [{"v": ["x" * 100] * 30_000}]  # a copy for each element would take 90 GB
    assert jobs.run(rows, explode(field="v"), quarantine=jobs.quarantine).rows_written == 30_000


def test_a_key_stays_a_key_or_is_taken_off(jobs):
    tagged = tag(primary_key=["id"], delta=["id"])
    schema = jobs.schema(ORDERS, tagged, explode(field="items", position="n"), select(drop=["items"]))
    assert (schema.primary_key, schema.delta) == ((("id",), ("n",)), (("id",),))
    assert jobs.schema(ORDERS, tagged, explode(field="items")).primary_key == ()
    assert jobs.schema(ORDERS, tagged, explode(field="items", position="n"), select(drop=["n"])).primary_key == ()


def test_protection_and_ciphertext_follow_the_elements(jobs):
    rows = [{"id": 1, "items": [{"sku": "a", "card": "4111"}]}]
    steps = [
        explode(field="items"),
        derive({"name": "c", "sql": "items.card || ''"}, {"name": "s", "source": "items.sku"}),
    ]
    schema = jobs.schema(jobs.source(rows) | {"protect": ["items[*].card"]}, *steps, select(drop=["id"]))
    assert [schema[name].protected for name in ("items", "c", "s")] == [(("card",),), ((),), ()]
    encrypt = {"type": "encrypt", "fields": ["items[*].card"], "keyring": jobs.keyring}
    decrypt = {"type": "decrypt", "keyring": jobs.keyring}
    exploded = jobs.run(rows, encrypt, explode(field="items")).dataset
    assert jobs.rows(exploded, decrypt) == [{"id": 1, "items": rows[0]["items"][0]}]


def test_select_keeps_or_drops(jobs):
    assert list(jobs.rows("a,b,c\n1,2,3\n", select(columns=["c", "A"]))[0].items()) == [("c", "3"), ("a", "1")]
    assert jobs.rows("a,b\n1,2\n", select(drop=["b", "x"], optional=True)) == [{"a": "1"}]
    assert jobs.rows([{"a": 1}], select(columns=["a", "x"], optional=True)) == [{"a": 1, "x": None}]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"drop": ["snn"]}, "no column 'snn'"),
        ({"drop": ["c.ssn"], "optional": True}, "lies inside the column 'c'"),
        ({"drop": ["ssn"]}, "'SSN' is another spelling of 'ssn'"),
        ({"columns": ["c", "C"]}, "one column twice"),
        ({"columns": ["c"], "drop": ["ssn"]}, "either 'columns' or 'drop'"),
    ],
)
def test_a_select_that_would_keep_the_wrong_columns(jobs, settings, message):
    with pytest.raises(JobError, match=message):
        jobs.run([{"ssn": 1, "c": {"ssn": 1}}, {"SSN": 2}], select(**settings))


def test_a_plain_function_is_a_step(jobs):
    def rename(batch, to="b"):
        return batch.rename_columns([to])

    with_options = PythonStep(function=rename, options={"to": "c"})
    assert jobs.rows("a\n1\n", rename) == [{"b": "1"}]
    assert jobs.rows("a\n1\n", lambda batch: batch, with_options) == [{"c": "1"}]
    assert with_options.settings()["function"].endswith("<locals>.rename")
    assert compare(jobs.source("a\n1\n") | {"steps": [rename]}, pa.table({"b": ["1"]})).summary.verdict == "match"
