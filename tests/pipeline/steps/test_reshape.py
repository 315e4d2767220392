"""The steps `cleanse`, `batch` and `tag`."""

import pyarrow as pa
import pytest

from airflow_provider_megadiff.errors import DataError, JobError
from tests.support.ingest import batch, cast, cleanse, in_batches, rows_of, tag


def test_cleansed_names_never_collide_and_the_original_is_kept(jobs, caplog):
    for header in ("a-b,a b,a_b,a_b_2", "a_b_2,a_b,a b,a-b"):
        schema = jobs.schema(f"{header}\n1,2,3,4\n", cleanse())
        originals = {column.name: column.original_name for column in schema.columns}
        assert originals == {"a_b": None, "a_b_2": None, "a_b_3": "a b", "a_b_4": "a-b"}
    assert "'a-b' becomes 'a_b_4'" in caplog.text


def test_keys_are_cleansed_at_every_depth_with_their_tags(jobs):
    rows = [{"a b": {"$c": [{"d e": "f g"}], "k y": 1, "Z": 0}}]
    steps = tag(primary_key='["a b"]["k y"]'), cleanse(pattern=r"\s|\$", replacement="\\1", nested=True)
    for source in (rows, pa.Table.from_pylist(rows)):
        assert jobs.rows(source, *steps) == [{"a\\1b": {"Z": 0, "\\1c": [{"d\\1e": "f g"}], "k\\1y": 1}}]
        assert jobs.schema(source, *steps).primary_key == (("a\\1b", "k\\1y"),)


def test_nested_keys_that_would_collide_reject_the_row(jobs):
    with pytest.raises(DataError, match=r"line 2: .*two keys of one object"):
        jobs.run([{"v": [{"a b": 1}]}, {"v": [{"x y": {"a b": 1, "a_b": 2}}]}], cleanse(nested=True))
    with pytest.raises(JobError, match="two keys of one object"):
        jobs.run(pa.table({"v": [{"a b": 1, "a_b": 2}]}), cleanse(nested=True))


ROWS = [{"account": account, "n": n} for n, account in enumerate(["A", "A", "A", "B", None, None, "A"])]


@pytest.mark.parametrize("size", [1, 2, 3, 7, None])
def test_a_group_ends_when_it_is_full_or_a_kept_value_changes(jobs, size):
    source = in_batches(pa.Table.from_pylist(ROWS), size) if size else ROWS
    result = jobs.run(source, batch(keep="account", into="items", size=2))
    groups = [(row["account"], [item["n"] for item in row["items"]]) for row in rows_of(result.dataset)]
    assert groups == [("A", [0, 1]), ("A", [2]), ("B", [3]), (None, [4, 5]), ("A", [6])]
    assert (result.rows_read, result.rows_written) == (7, 5)


def test_batches_can_be_batched_again(jobs):
    steps = batch(into="inner", size=2), batch(into="outer", size=2)
    rows = jobs.rows(in_batches(pa.table({"n": range(5)}), 1), *steps)
    assert [[[item["n"] for item in group["inner"]] for group in row["outer"]] for row in rows] == [
        [[0, 1], [2, 3]],
        [[4]],
    ]


@pytest.mark.parametrize("source", ["id,y,x\na,1,\nb,,\n", [{"id": "a", "y": "1", "x": None}, {"id": "b"}]])
def test_a_map_drops_nulls_and_a_record_keeps_them_and_neither_loses_a_row(jobs, source):
    maps, records = (jobs.rows(source, batch(keep="id", into="rest", container=kind)) for kind in ("map", "record"))
    assert maps == [{"id": "a", "rest": {"y": "1"}}, {"id": "b", "rest": {}}]
    assert records == [{"id": "a", "rest": {"x": None, "y": "1"}}, {"id": "b", "rest": {"x": None, "y": None}}]


def test_a_map_of_unlike_types_keeps_each(jobs):
    assert jobs.rows(pa.table({"a": [1], "b": ["1"]}), batch(into="m", container="map")) == [{"m": {"a": 1, "b": "1"}}]


def test_a_key_follows_its_field_and_is_never_lost_silently(jobs):
    key = tag(primary_key="n")
    assert jobs.schema(ROWS, key, batch(into="r", container="record")).primary_key == (("r", "n"),)
    for step in (batch(into="items"), cast({"account": "string"}, others="drop")):
        with pytest.raises(JobError, match="'n' is tagged as primary_key"):
            jobs.run(ROWS, key, step)
        assert jobs.schema(ROWS, key, tag(primary_key=[]), step).primary_key == ()


def test_keys_may_be_nested_and_deltas_are_timestamps_or_epoch_longs(jobs):
    rows = [{"User": {"id": 1}, "at": "2024-05-01T10:00:00Z", "ms": 1714557600000}, {"User": {}, "at": None}]
    schema = jobs.schema(rows, tag(primary_key="user.id", allow_nulls=True), tag(delta=["at", "ms"], allow_nulls=True))
    assert (schema.primary_key, schema.delta) == ((("User", "id"),), (("at",), ("ms",)))


@pytest.mark.parametrize(
    ("source", "settings", "kind", "message"),
    [
        (
            [{"a": {"id": 1}}],
            {"primary_key": "a.di"},
            DataError,
            "line 1: .*'a.di': the primary key is null or missing",
        ),
        ([{"a": {"id": 1}}], {"primary_key": "a.di", "allow_nulls": True}, JobError, "No row has the field 'a.di'"),
        ([{"a": [1]}], {"primary_key": "a[*]"}, JobError, "one value in each row"),
        (pa.table({"a": [{"id": 1}]}), {"primary_key": "a.di"}, JobError, "has no path"),
        (pa.table({"a": [1.5]}), {"delta": "a"}, JobError, "is a double, not a timestamp"),
        ([{"a": 1}, {"a": "soon"}], {"delta": "a"}, DataError, 'line 2: .*"soon" is neither'),
        ([{"a": "10:00:00"}], {"delta": "a"}, DataError, "is neither"),
        ([{"a": 1}, {"a": "2024-05-01"}], {"delta": "a"}, DataError, "mixes timestamps and numbers"),
    ],
)
def test_unfit_keys_and_deltas_are_refused(jobs, source, settings, kind, message):
    with pytest.raises(kind, match=message):
        jobs.run(source, tag(**settings))


def test_ciphertext_is_no_key_and_no_number(jobs):
    encrypt = {"type": "encrypt", "fields": ["n"], "keyring": jobs.keyring}
    for step in (tag(primary_key="n"), cast({"n": "long"})):
        with pytest.raises(JobError, match="'n' is encrypted"):
            jobs.run(ROWS, encrypt, step)


@pytest.mark.parametrize("container", ["array", "map", "record"])
@pytest.mark.parametrize("source", [ROWS, pa.Table.from_pylist(ROWS)], ids=["documents", "typed"])
def test_ciphertext_can_be_decrypted_wherever_it_was_folded(jobs, source, container):
    encrypt = {"type": "encrypt", "fields": ["n"], "keyring": jobs.keyring}
    fold = batch(into="rest", container=container)
    sealed = jobs.run(source, encrypt, cleanse(nested=True), fold).dataset
    assert jobs.rows(sealed, {"type": "decrypt", "keyring": jobs.keyring}) == jobs.rows(source, fold)
