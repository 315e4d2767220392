import pyarrow as pa
import pytest

from airflow_provider_megadiff.errors import JobError, ValidationFailedError
from tests.support.ingest import batch, cast, in_batches, rows_of, validate

ROWS = [{"id": 1, "user": {"name": "a"}}, {"id": 2, "user": {}}, {"id": None, "user": {"name": "a"}}]


def test_rows_pass_through_checks_that_hold(jobs):
    assert jobs.rows(ROWS, validate(min_rows=3, max_rows=3, required="user", unique=["id", "user.name"])) == ROWS
    assert jobs.rows(ROWS, validate(min_rows=3, discard_rows=True)) == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"min_rows": 4}, r"step 1 \(validate\): the number of rows is 3, but 'min_rows' is 4"),
        ({"max_rows": 2}, "'max_rows' is 2"),
        ({"required": ["id", "user.name"]}, "line 2: .*field 'user.name': it is required"),
        ({"unique": "user.name"}, r'1 row repeats .* The key \("a"\) is at .*line 1 and at .*line 3'),
    ],
)
def test_a_failed_check_leaves_the_old_dataset_whole(jobs, settings, message):
    sink = jobs.sink("avro")
    old = jobs.run([{"id": 0}], sink=sink)
    files = sorted(jobs.folder.glob("out0/*"))
    with pytest.raises(ValidationFailedError, match=message):
        jobs.run(ROWS, validate(**settings), sink=sink)
    assert (rows_of(old.dataset), sorted(jobs.folder.glob("out0/*"))) == ([{"id": 0}], files)


def test_no_rows_fail_a_minimum(jobs):
    with pytest.raises(ValidationFailedError, match="is 0"):
        jobs.run([], validate(min_rows=1, required="id", unique="id"))


def test_keys_are_compared_exactly_across_splits(jobs):
    table = pa.table({"a": ["x", 'x", "y', None, "null", "A", "A "], "b": ['y", "z', "z", None, "null", "", ""]})
    assert jobs.run(in_batches(table, 1), validate(unique=["a", "b"])).rows_written == 6
    with pytest.raises(ValidationFailedError, match=r"12 rows repeat"):
        jobs.run(in_batches(pa.concat_tables([table] * 3), 2), validate(unique=["a", "b"]))


def test_keys_that_outgrow_the_memory_limit_are_still_checked(jobs):
    table = pa.table({"id": pa.array([*range(400_000), 77])})
    with pytest.raises(ValidationFailedError, match=r"1 row repeats .*\(77\) is at .*row 78 and at .*row 400001"):
        jobs.run(table, validate(unique="id"), memory_limit="16MB")


@pytest.mark.parametrize(
    ("within", "beyond"),
    [({"max_rejected_rows": 3}, {"max_rejected_rows": 2}), ({"max_rejected_share": 0.3}, {"max_rejected_share": 0.29})],
)
def test_limits_on_rejected_rows_are_exact_and_the_quarantine_tells_why(jobs, within, beyond):
    data, steps = "n\n" + "1\n" * 7 + "x\n" * 3, [cast({"n": "int"})]
    with pytest.raises(ValidationFailedError, match=r"3 of 10 rows were rejected.* are in .*rejected"):
        jobs.run(data, *steps, validate(**beyond), quarantine=jobs.quarantine)
    assert len(rows_of(jobs.quarantine["path"])) == 3
    assert not (jobs.folder / "out0").exists()
    assert jobs.run(data, validate(**within), *steps, quarantine=jobs.quarantine).rows_written == 7
    with pytest.raises(JobError, match="Add 'quarantine"):
        jobs.run(data, validate(**within))


@pytest.mark.parametrize(
    ("sent", "settings", "base"),
    [
        ({"v": [[1, 2, 3], None, [4, 5]]}, {"field": "v"}, 5),
        ({"v": [60, 40]}, {"field": "v"}, 100),
        ({"v": ["60", "40"]}, {"field": "v"}, 2),
        ({"v": [60, 40]}, {}, 2),
        ({"v": [6, 4, 2], "s": ["ok", "not ok", "okay"]}, {"field": "v", "filters": {"s": "ok(ay)?"}}, 8),
    ],
)
def test_a_baseline_sums_lengths_or_numbers_or_counts_rows(jobs, sent, settings, base):
    against = [{"source": pa.table(sent), **settings}] * 2
    with pytest.raises(ValidationFailedError, match=f"the count is 1 against {2 * base} "):
        jobs.run([{"id": 1}], validate(rate={"against": against, "at_least": 1}))


def test_a_rate_is_exact_and_counts_filled_fields_in_rows_or_items(jobs):
    rows = [{"id": 1, "error": error} for error in ["late"] * 53 + [None, "", " "]]
    rate = {"field": "error", "against": [{"source": pa.table({"n": [100]}), "field": "n"}]}
    for steps in ([], [batch(into="items", size=10)]):
        jobs.run(rows, *steps, validate(rate=rate | {"at_least": 0.53, "below": "0.531"}))
        with pytest.raises(ValidationFailedError, match=r"53 against 100 \(53%\), but the rate must be below 53%"):
            jobs.run(rows, *steps, validate(rate=rate | {"below": 0.53}))


def test_against_nothing_a_rate_is_infinite_unless_the_count_is_zero_too(jobs):
    against = [{"source": pa.table({"n": [0]}), "field": "n"}]
    jobs.run([], validate(rate={"against": against, "at_least": 1, "below": 2}))
    jobs.run(ROWS, validate(rate={"against": against, "at_least": 1000}))
    with pytest.raises(ValidationFailedError, match="3 against 0, but"):
        jobs.run(ROWS, validate(rate={"against": against, "below": 1000}))


def test_a_misspelled_field_cannot_make_a_rate_pass(jobs):
    rows = [{"id": 1, "error": {"code": 5}}]
    for steps, field in (([], "eror"), ([], "error.kode"), ([batch(into="items")], "eror")):
        with pytest.raises(JobError, match=field):
            jobs.run(rows, *steps, validate(rate={"field": field, "below": 1}))
