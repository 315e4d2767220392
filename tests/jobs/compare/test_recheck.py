"""Rows that change while live tables are compared."""

import json
import random
from functools import partial

import pyarrow as pa
import pytest

from airflow_provider_megadiff import compare
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.spec.summary import RecheckCount
from tests.support.dynamodb import client, create_table, put_items
from tests.support.jdbc import database, execute_jdbc
from tests.support.postgres import execute
from tests.support.reading import WITH_SERVERS
from tests.support.summaries import without_times

pytestmark = WITH_SERVERS


class Meanwhile(Monitor):
    """Changes the tables between the scan and the second look."""

    def __init__(self, change):
        super().__init__()
        self._change = change

    def begin(self, phase, total_rows=None):
        if phase.startswith("Fetching"):
            self._change()


def counts(summary):
    assert summary.left_rows == summary.equal + summary.changed + summary.left_only
    assert summary.right_rows == summary.equal + summary.changed + summary.right_only
    return summary.equal, summary.changed, summary.left_only, summary.right_only


@pytest.fixture(params=["postgres", "h2"])
def replica(request, postgres, name):
    """A table that lags behind ids 1 to 6, and a function that runs a statement on it."""
    source = {"type": "postgres", "url": postgres} if request.param == "postgres" else database("h2")
    run = partial(execute, postgres) if request.param == "postgres" else partial(execute_jdbc, source)
    run(f"CREATE TABLE {name} (n INT, v VARCHAR(9))")
    run(f"INSERT INTO {name} VALUES (1, 'new'), (2, 'old'), (3, 'old'), (7, 'old')")
    return source | {"table": name, "rename": {"n": "id"}, "partition_column": "n", "partitions": 2}, run


def test_rows_that_were_under_way_settle(moto, name, replica):
    (right, run), left = replica, create_table(moto, name, [{"id": n, "v": "new"} for n in range(1, 7)])

    def catch_up():
        run(f"UPDATE {name} SET v = 'new' WHERE n = 2")
        run(f"INSERT INTO {name} VALUES (4, 'new'); DELETE FROM {name} WHERE n = 7")
        client(moto).delete_item(TableName=name, Key={"id": {"N": "5"}})
        put_items(moto, name, [{"id": 1, "v": "newer"}])  # it was equal, so it is not looked at again

    with compare(left, right, keys=["id"], recheck={"delay": 0}, monitor=Meanwhile(catch_up)) as result:
        assert counts(result.summary) == (3, 1, 1, 0)
        assert (result.summary.recheck.keys, result.summary.recheck.settled) == (6, 4)
        assert result.changes.to_arrow()["key"].to_pylist() == ["[3]"]
        assert [int(n) for n in result.left_only.to_arrow()["id"].to_pylist()] == [6]
        assert len(result.right_only.to_arrow()) == 0


def test_past_the_stated_number_nothing_is_fetched(moto, name, replica):
    left = create_table(moto, name, [{"id": n, "v": "new"} for n in range(1, 7)])
    summary = compare(left, replica[0], keys=["id"], recheck={"max_keys": 5}, monitor=Meanwhile(pytest.fail)).summary
    assert (counts(summary), summary.recheck.skipped) == ((1, 2, 3, 1), True)


@pytest.mark.parametrize("seed", range(4))
def test_with_repeated_keys_the_counts_are_those_of_a_new_run(postgres, name, seed):
    """Keys 1 to 8 differ at first and then change. Key 9 repeats, and is equal within the tolerance."""
    pick = random.Random(seed).choice

    def rows():
        return [(pick(range(1, 9)), pick([10, 11, 20])) for _ in range(24)]

    def fill(*values):
        execute(postgres, f"DELETE FROM {name}; INSERT INTO {name} VALUES {str([(9, 10), (9, 11), *values])[1:-1]}")

    execute(postgres, f"CREATE TABLE {name} (id int, v int)")
    wanted = rows()
    left = pa.table(list(zip((9, 10), (9, 10), *wanted, strict=True)), ["id", "v"])
    job = {"left": left, "right": {"type": "postgres", "url": postgres, "table": name}, "keys": ["id"]}
    job["rules"] = [{"path": "v", "tolerance": 1}]
    fill(*rows(), *((key, 99) for key in range(1, 9)))
    catch_up = Meanwhile(lambda: fill(*wanted[seed:], *rows()[:seed]))
    with compare(job=job, recheck={"delay": 0}, monitor=catch_up) as rechecked, compare(job=job) as anew:
        of_the_run = ("recheck", "job", "rule_effects")  # those describe the first reading
        assert without_times(rechecked.summary, *of_the_run) == without_times(anew.summary, *of_the_run)
        keys = {json.loads(key)[0] for key in anew.changes.to_arrow()["key"].to_pylist()}
        keys |= {key for only in (anew.left_only, anew.right_only) for key in only.to_arrow()["id"].to_pylist()}
        assert rechecked.summary.recheck == RecheckCount(keys=8, settled=8 - len(keys))
        assert len(rechecked.changes.to_arrow()) == anew.summary.changed


UUID = "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"


@pytest.mark.parametrize(
    ("stored", "selected", "settings"),
    [
        (UUID, f"'{UUID}'::uuid", {}),
        ("2024-01-01 12:00:00+02:00", "'2024-01-01 10:00Z'::timestamptz", {}),
        ("2024-01-01T00:00:00Z", "'2024-01-01 09:00'::timestamp", {"timezone": "Asia/Tokyo"}),
        ("2024-01-01", "'2024-01-01'::date", {}),
        ("A", "'A'::char(3)", {}),
        ("Ab", "' aB'::text", {"rules": [{"path": "id", "trim": True, "ignore_case": True}]}),
        ("1.50", "1.5", {"rules": [{"path": "id", "as": "number"}]}),
        ({"N": "1.50"}, "1.500", {}),
        ({"N": "0.1"}, "0.1::real", {}),
        (b"\xff", "'\\xff'::bytea", {}),
    ],
)
def test_a_real_difference_never_settles_however_its_key_is_written(moto, postgres, name, stored, selected, settings):
    kind = {str: "S", dict: "N", bytes: "B"}[type(stored)]
    left = create_table(moto, name, [{"id": stored, "v": 1}], key={"id": kind})
    right = {"type": "postgres", "url": postgres, "query": f"SELECT {selected} id, 2 v"}
    summary = compare(left, right, keys=["id"], recheck={"delay": 0}, **settings).summary
    assert (counts(summary), summary.recheck.keys, summary.recheck.settled) == ((0, 1, 0, 0), 1, 0)


def test_an_item_that_gains_an_unknown_field_does_not_settle(moto, name):
    left = create_table(moto, name, [{"id": 1, "v": 0}])
    catch_up = Meanwhile(lambda: put_items(moto, name, [{"id": 1, "v": 1, "new": 1}]))
    summary = compare(
        left, pa.table({"id": [1], "v": [1]}), keys=["id"], recheck={"delay": 0}, monitor=catch_up
    ).summary
    assert (counts(summary), summary.recheck.skipped) == ((0, 1, 0, 0), True)


def test_a_file_against_a_live_table(postgres, name, tmp_path):
    (tmp_path / "rows.csv").write_text("id,v\n1,a\n2,b\n,c\n")
    execute(postgres, f"CREATE TABLE {name} AS SELECT 1 id, 'a' v")
    catch_up = Meanwhile(lambda: execute(postgres, f"INSERT INTO {name} VALUES (2, 'b'), (NULL, 'c')"))
    right = {"type": "postgres", "url": postgres, "table": name}
    summary = compare(tmp_path / "rows.csv", right, keys=["id"], recheck={"delay": 0}, monitor=catch_up).summary
    assert (summary.verdict, counts(summary), summary.recheck.settled) == ("match", (3, 0, 0, 0), 2)


def test_steps_are_refused_on_a_live_side_and_kept_on_the_other(moto, name):
    live = create_table(moto, name, [{"id": 1, "v": "old"}])
    steps = [{"type": "derive", "fields": [{"name": "v", "value": "new"}]}]
    fixed = {"type": "arrow", "data": pa.table({"id": [1]}), "steps": steps}
    with pytest.raises(JobError, match="cannot fetch rows of the left side again: it has 'steps'"):
        compare(live | {"steps": steps}, fixed, keys="id", recheck={"delay": 0})
    change = Meanwhile(lambda: put_items(moto, name, [{"id": 1, "v": "new"}]))
    summary = compare(live, fixed, keys="id", recheck={"delay": 0}, monitor=change).summary
    assert (summary.verdict, summary.recheck.settled) == ("match", 1)
