"""What holds alike for PostgreSQL and for each JDBC driver."""

import json
from functools import partial

import pytest

from airflow_provider_megadiff.errors import DataError, JobError
from tests.support.jdbc import database, execute_jdbc
from tests.support.postgres import execute
from tests.support.reading import WITH_SERVERS, fetched, ids, opened, read_texts

pytestmark = WITH_SERVERS

ROWS = 60
EVERY_ID = list(range(ROWS + 1))


@pytest.fixture(scope="module", params=["postgres", "derby", "h2"])
def system(request, postgres):
    """A source without its table, and a function that runs a statement."""
    if request.param == "postgres":
        return {"type": "postgres", "url": postgres}, partial(execute, postgres)
    return database(request.param), partial(execute_jdbc, database(request.param))


@pytest.fixture(scope="module")
def events(system):
    """A row for each hour from the start of 2024, and one of nulls."""
    source, run = system
    run(
        'CREATE TABLE events ("id" INT, "n" INT, "price" DECIMAL(6,2), "share" DOUBLE PRECISION, "day" DATE, '
        '"at" TIMESTAMP, "epoch" BIGINT, "code" VARCHAR(9))'
    )
    rows = [
        f"({n}, {n}, {n / 100}, {n / 7}, '2024-01-0{n // 24 + 1}', '2024-01-0{n // 24 + 1} {n % 24:02}:00:00', "
        f"{(1_704_067_200 + n * 3600) * 1000}, 'k{n}')"
        for n in range(ROWS)
    ]
    run(f"INSERT INTO events VALUES {', '.join(rows)}, ({ROWS}{', NULL' * 7})")
    return source | {"table": "events"}


@pytest.mark.parametrize(
    ("column", "bounds"),
    [
        *((column, {}) for column in ("n", "price", "share", "day", "AT")),
        ("n", {"lower_bound": 20, "upper_bound": 30}),
        ("n", {"lower_bound": 30, "upper_bound": 20}),
        ("n", {"lower_bound": -(2**32), "upper_bound": 2**32}),
        ("price", {"upper_bound": "0.015"}),
        ("at", {"lower_bound": "2024-01-02", "upper_bound": "2024-01-02T01:00"}),
    ],
)
def test_ranges_hold_every_row_once(events, column, bounds):
    source = events | {"partition_column": column, "partitions": 3} | bounds
    with opened(source) as reading:
        assert len(reading.splits) > 1
    assert ids(read_texts(source)) == EVERY_ID


def test_ranges_of_no_rows(events):
    query = {"table": None, "query": "SELECT * FROM events WHERE 1 = 0", "partition_column": "n"}
    assert read_texts(events | query) == []


@pytest.mark.parametrize(
    ("window", "inside", "at_most"),
    [
        ({"field": "at"}, range(26, 29), 4),
        ({"field": "time"}, range(26, 29), 4),
        ({"field": "epoch", "unit": "ms"}, range(26, 29), 4),
        ({"field": "at", "timezone": "Pacific/Kiritimati"}, range(40, 43), 52),
        ({"field": "day", "start": "2024-01-02"}, range(24, 48), 24),
        ({"field": "n", "unit": "s", "start": "1970-01-01T00:00:57.5", "end": "9999-01-01"}, range(58, 60), 3),
    ],
)
def test_a_window_is_pushed_down_as_a_superset(events, window, inside, at_most):
    window = {"start": "2024-01-02T02:00", "end": "2024-01-02T06:00+01:00"} | window
    rename = {"at": "time"} if window["field"] == "time" else {}
    found = ids(read_texts(events | {"window": window, "rename": rename}))
    assert set(inside) <= set(found)
    assert len(found) <= at_most


@pytest.mark.parametrize("table", ['Odd "Names"; --', '"Odd ""Names""; --"'])
def test_any_name_works(system, table):
    source, run = system
    names = ["userId", "user_id", "userid", "count", "select", "a.b", 'x"? %s {0} $1']
    columns = ", ".join('"' + name.replace('"', '""') + '" INT' for name in names)
    run(f'CREATE TABLE "Odd ""Names""; --" ({columns})')
    run('INSERT INTO "Odd ""Names""; --" VALUES (0, 1, 2, 3, 4, 5, 6)')
    rows = read_texts(source | {"table": table, "partition_column": names[-1], "partitions": 2})
    run('DROP TABLE "Odd ""Names""; --"')
    assert rows == [{name: str(n) for n, name in enumerate(names)}]


@pytest.mark.parametrize("table", ["EVENTS", "Events", " events "])
def test_a_bare_name_is_folded_as_in_sql(events, table):
    assert ids(read_texts(events | {"table": table})) == EVERY_ID


@pytest.mark.parametrize("end", ["", ";", " ;\n", " -- last", "; -- last\n", """ AND "code" <> '; -- %'"""])
def test_a_query_may_end_as_in_a_file(events, end):
    assert ids(read_texts(events | {"table": None, "query": f'SELECT "id" FROM events WHERE "id" < 2{end}'})) == [0, 1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"table": "event"}, "(?i)table event: there is no such table or view. Did you mean 'events'"),
        ({"table": "no.such.place"}, "table no.such.place: "),
        ({"table": None, "query": "SELEC 1"}, "query: .*Check 'table' or 'query'"),
        ({"table": None, "query": "DELETE FROM events"}, "query: "),
        ({"table": None, "query": "SELECT * FROM events; DELETE FROM events; COMMIT"}, "query: "),
        ({"partition_column": "code"}, "must be a number, a date or a timestamp"),
        ({"partition_column": "prize"}, "Did you mean 'price'"),
        ({"partition_column": "at", "lower_bound": 1}, "must be dates or times"),
        ({"window": {"field": "epoch", "start": "2024-01-01", "end": "2024-01-02"}}, "Set its 'unit'"),
    ],
)
def test_a_wrong_job_is_named_and_changes_nothing(events, settings, message):
    with pytest.raises(JobError, match=message):
        read_texts(events | settings)
    assert ids(read_texts(events)) == EVERY_ID


def test_a_failure_on_a_row_quotes_no_value(events):
    with pytest.raises(DataError, match="SQLSTATE 22") as raised:
        read_texts(events | {"table": None, "query": 'SELECT CAST("code" AS INT) n FROM events'})
    assert "k0" not in str(raised.value)


def test_fetch_finds_at_least_the_keys(events):
    odd = [json.dumps(text) for text in ("k1 ", "K2", "'); DROP TABLE events; --", '",\\', "\0", "x" * 50)]
    with opened(events) as reading:
        assert ids(fetched(reading, n=["1", '"2"', "2", "2.5", "1e30", str(2**40), '"x"', None])) == [1, 2, ROWS]
        assert ids(fetched(reading, code=['"k3"', *odd])) == [3]
        assert ids(fetched(reading, price=["0.04", "0.041"], code=['"k4"', '"k5"'])) == [4]
        assert ids(fetched(reading, n=[*map(str, range(1200, 9, -1)), None])) == EVERY_ID[10:]
        assert ids(fetched(reading, n=['"x"'])) == []
        assert 59 in ids(fetched(reading, at=['"2024-01-03T00:00:00Z"'], day=['"2024-01-03"']))
        assert ids(fetched(reading, share=["0"])) == ids(fetched(reading)) == EVERY_ID


def test_fetch_sees_later_changes_and_keeps_to_the_query(system, name):
    source, run = system
    run(f'CREATE TABLE {name} ("id" INT, "v" INT)')
    run(f"INSERT INTO {name} VALUES (1, 0), (2, 0), (9, 0)")
    with opened(source | {"query": f'SELECT * FROM {name} WHERE "v" < 2', "partition_column": "id"}) as reading:
        run(f'UPDATE {name} SET "v" = "id"')
        assert fetched(reading, id=["1", "2"]) == [{"id": "1", "v": "1"}]
