"""How `replace` and `merge` change a PostgreSQL table, and what they leave alone."""

from datetime import UTC, date, datetime, timedelta
from itertools import permutations

import psycopg
import pyarrow as pa
import pytest

from airflow_provider_megadiff import DataError, JobError, PostgresSink, compact, ingest
from tests.support.loading import TAG, VERSIONED

MAY_2 = {"field": "at", "start": "2024-05-02", "end": "2024-05-03"}
FAMILY = """CREATE TABLE t (id int PRIMARY KEY, email text UNIQUE); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c');
    CREATE TABLE child (parent int CONSTRAINT has_parent REFERENCES t {}); INSERT INTO child VALUES (1), (2)"""


def within(window, **columns):
    return {"type": "arrow", "data": pa.table(columns), "window": window}


def test_a_table_that_has_rows_needs_a_mode(warehouse):
    warehouse.load({"id": [1]})
    with pytest.raises(JobError, match=r"already has rows.*'mode: replace' or 'mode: merge'"):
        warehouse.load({"id": [2]})


@pytest.mark.parametrize(
    ("settings", "message"),
    [({}, "either 'conn_id' or 'url'"), ({"conn_id": "a", "mode": "append"}, "'replace' or 'merge'")],
)
def test_wrong_settings_are_refused(settings, message):
    with pytest.raises(JobError, match=message):
        PostgresSink(table="t", **settings)


def test_a_view_or_a_missing_schema_is_refused(warehouse):
    warehouse.run("CREATE VIEW t AS SELECT 1 AS id")
    for table, message in {"t": "is a view", "nowhere.t": "schema does not exist"}.items():
        with pytest.raises(JobError, match=message):
            warehouse.load({"id": [1]}, table=table)


def test_replace_keeps_what_depends_on_the_table_and_old_snapshots_their_rows(warehouse):
    warehouse.run(
        """CREATE TABLE t (id int CHECK (id > 0), note text DEFAULT 'new'); CREATE INDEX by_id ON t (id);
        CREATE VIEW v AS TABLE t; GRANT SELECT ON t TO PUBLIC; INSERT INTO t VALUES (1, 'old')"""
    )
    described = "SELECT oid, relacl::text, relchecks, relhasindex FROM pg_class WHERE oid = 't'::regclass"
    before = warehouse.run(described)
    with psycopg.connect(warehouse.url) as reader:
        reader.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        assert reader.execute("TABLE v").fetchall() == [(1, "old")]
        warehouse.load({"id": [2, 2]}, mode="replace")
        assert reader.execute("TABLE v").fetchall() == [(1, "old")]
    assert (warehouse.rows("v"), warehouse.run(described)) == ([(2, "new"), (2, "new")], before)


def test_a_new_column_needs_add_columns(warehouse):
    warehouse.load({"id": [1]}, TAG)
    with pytest.raises(JobError, match=r"no column 'note'. Set 'add_columns: true'"):
        warehouse.load({"id": [2], "note": ["x"]}, mode="merge")
    warehouse.load({"id": [2], "note": ["x"]}, mode="merge", add_columns=True)
    assert warehouse.rows() == [(1, None), (2, "x")]


@pytest.mark.parametrize(
    ("settings", "form"),
    [
        ({}, lambda at: at),
        ({"timezone": "+05:30"}, lambda at: at.replace(tzinfo=None) + timedelta(hours=5.5)),
        ({}, lambda at: at.date()),
        ({"unit": "ms"}, lambda at: int(at.timestamp() * 1000)),
        ({"unit": "s"}, lambda at: str(at.timestamp())),
        ({}, lambda at: f"{at + timedelta(hours=2):%Y-%m-%dT%H:%M:%S}.9999999+02:00"),
        ({"timezone": "Asia/Tokyo"}, lambda at: f"{at + timedelta(hours=9):%Y-%m-%d %H:%M:%S}"),
    ],
)
def test_replace_with_a_window_replaces_only_its_rows(warehouse, settings, form):
    start = datetime(2024, 5, 2, tzinfo=UTC)
    times = [form(start + timedelta(seconds=seconds)) for seconds in (-1, 0, 86_399, 86_400)]
    warehouse.load({"id": [1, 2, 3, 4, 5], "at": [*times, None]})
    warehouse.load(within(MAY_2 | settings, id=[6, 7], at=times[:2]), mode="replace")
    assert [row[0] for row in warehouse.rows()] == [1, 4, 5, 7]


def test_the_field_of_a_window_must_reach_the_table_intact(warehouse):
    source = within(MAY_2, id=[1], at=[date(2024, 5, 2)])
    with pytest.raises(JobError, match="'at' must reach the table unchanged"):
        warehouse.load(source, {"type": "select", "drop": ["at"]}, mode="replace")
    with pytest.raises(DataError, match="outside the window"):
        warehouse.load(source, {"type": "derive", "fields": [{"name": "at", "sql": '"at" + 1'}]}, mode="replace")


def test_no_rows_never_empty_a_table_unasked_and_a_quiet_day_is_no_error(warehouse, tmp_path):
    (nothing := tmp_path / "in.jsonl").write_text("")
    quiet_day = {"type": "json", "path": nothing, "window": MAY_2}
    assert warehouse.load(nothing, VERSIONED, mode="merge").rows_written == 0
    warehouse.load({"id": [1], "at": [date(2024, 5, 1)], "version": [1]}, TAG)
    warehouse.load(quiet_day, mode="replace")
    warehouse.load(nothing, VERSIONED, mode="merge")
    with pytest.raises(DataError, match="no rows to write"):
        warehouse.load(nothing, mode="replace")
    assert len(warehouse.rows()) == 1
    warehouse.load(nothing, mode="replace", allow_empty=True)
    warehouse.load({"id": pa.array([], pa.int32())}, table="empty")
    assert (warehouse.rows(), warehouse.types("empty")) == ([], {"id": "integer"})


@pytest.mark.parametrize("action", ["", "ON DELETE CASCADE", "ON DELETE SET NULL", "DEFERRABLE INITIALLY DEFERRED"])
def test_a_table_that_others_refer_to_is_replaced_by_key(warehouse, action):
    warehouse.run(FAMILY.format(action))
    untouched = warehouse.run("SELECT xmin::text FROM t WHERE id = 1")
    warehouse.load({"id": [1, 2, 4], "email": ["a", "c", "b"]}, mode="replace")
    assert warehouse.run("SELECT xmin::text FROM t WHERE id = 1") == untouched
    for rows in ({"id": [1], "email": ["z"]}, {"id": pa.array([], pa.int32())}):
        with pytest.raises(DataError, match="has_parent"):
            warehouse.load(rows, mode="replace", allow_empty=True)
    assert (warehouse.rows(), warehouse.rows("child")) == ([(1, "a"), (2, "c"), (4, "b")], [(1,), (2,)])


def test_a_missing_parent_names_the_constraint(warehouse):
    warehouse.run(FAMILY.format(""))
    with pytest.raises(DataError, match="has_parent"):
        warehouse.load({"parent": [9]}, table="child", mode="replace")


def test_a_table_may_refer_to_itself(warehouse):
    warehouse.run("CREATE TABLE t (id int PRIMARY KEY, boss int CONSTRAINT has_boss REFERENCES t ON DELETE CASCADE)")
    warehouse.load({"id": [2, 3, 1], "boss": [1, 2, None]})
    with pytest.raises(DataError, match="has_boss"):
        warehouse.load({"id": [1, 3], "boss": [None, 2]}, mode="replace")
    warehouse.load({"id": [3, 4], "boss": [4, None]}, mode="replace")
    assert warehouse.rows() == [(3, 4), (4, None)]


@pytest.mark.parametrize(
    "versions",
    [
        [-1, 9, 10],
        [date(2024, 5, day) for day in (1, 2, 3)],
        ["-1", "9", "10"],
        ["2024-05-01T12:00:00+02:00", "2024-05-01T11:00:00.000000001Z", "2024-05-01 11:00:00.000000002"],
    ],
)
def test_an_older_delta_never_overwrites_a_newer(warehouse, versions):
    orders = list(permutations(range(3)))
    superseded = 0
    for turn in range(3):
        ages = [order[turn] for order in orders]
        rows = {"id": range(len(orders)), "version": [versions[age] for age in ages], "age": ages}
        superseded += warehouse.load(rows, VERSIONED, mode="merge").rows_superseded
    assert ({row[2] for row in warehouse.rows()}, superseded) == ({2}, 7)


def test_a_row_without_a_delta_is_the_oldest(warehouse):
    warehouse.load({"id": [1, 2], "version": [None, 0]})
    warehouse.load({"id": [1, 2], "version": [-1, -1]}, VERSIONED, mode="merge")
    assert warehouse.rows() == [(1, -1), (2, 0)]


def test_a_key_that_repeats_in_a_merge_needs_a_delta(warehouse):
    rows = {"id": [1, 1, 1], "version": [2, 3, 1]}
    with pytest.raises(DataError, match=r"the same key \(id\)"):
        warehouse.load(rows, TAG, mode="merge")
    result = warehouse.load(rows, VERSIONED, mode="merge")
    assert (warehouse.rows(), result.rows_written, result.rows_superseded) == ([(1, 3)], 3, 2)


def test_a_merge_needs_a_whole_key(warehouse):
    with pytest.raises(JobError, match="A merge writes by key"):
        warehouse.load({"id": [1]}, mode="merge")
    warehouse.run(
        "CREATE TABLE t (id int PRIMARY KEY, note text DEFAULT 'new', n int); INSERT INTO t VALUES (1, 'old')"
    )
    with pytest.raises(DataError, match="row 2: the sink, field 'id': the value is null"):
        warehouse.load({"id": [1, None]}, mode="merge")
    warehouse.load({"id": [1, 2], "n": [5, 6]}, mode="merge")
    assert warehouse.rows() == [(1, "old", 5), (2, "new", 6)]


def test_a_field_that_no_newer_document_has_becomes_null(warehouse, tmp_path):
    for number, line in enumerate(['{"id": 1, "note": "x"}', '{"id": 1}']):
        (file := tmp_path / f"{number}.jsonl").write_text(line)
        warehouse.load(file, TAG, mode="merge")
    assert warehouse.rows() == [(1, None)]


@pytest.mark.parametrize("mode", ["replace", "merge"])
@pytest.mark.parametrize("kind", ["serial", "int GENERATED ALWAYS AS IDENTITY", "int DEFAULT nextval('shared')"])
def test_sequences_move_past_the_loaded_keys_and_never_back(warehouse, mode, kind):
    warehouse.run(f"CREATE SEQUENCE shared; CREATE TABLE t (id {kind} PRIMARY KEY, n int)")
    for key, following in ((1, 2), (40, 41), (1, 42)):
        warehouse.load({"id": [key], "n": [key]}, mode=mode)
        assert warehouse.run("INSERT INTO t DEFAULT VALUES RETURNING id") == [(following,)]


@pytest.mark.parametrize("mode", ["replace", "merge"])
def test_a_generated_column_must_come_out_as_it_was_sent(warehouse, mode):
    warehouse.run("CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED)")
    warehouse.load({"id": [1]}, mode=mode)
    warehouse.load({"id": [1], "twice": [2]}, mode=mode)
    with pytest.raises(DataError, match="'twice' is not the one that was sent, since the server sets"):
        warehouse.load({"id": [1], "twice": [3]}, mode=mode)
    assert warehouse.rows() == [(1, 2)]


@pytest.mark.parametrize("mode", ["replace", "merge"])
def test_rows_reach_the_partitions_of_a_table(warehouse, mode):
    warehouse.run(
        """CREATE TABLE t (id int, day int) PARTITION BY LIST (day); CREATE TABLE one PARTITION OF t FOR VALUES IN (1);
        CREATE TABLE two PARTITION OF t FOR VALUES IN (2); INSERT INTO t VALUES (1, 1)"""
    )
    warehouse.load({"id": [1, 2], "day": [2, 1]}, TAG, mode=mode)
    with pytest.raises(DataError, match="no partition"):
        warehouse.load({"id": [1], "day": [3]}, TAG, mode=mode)
    assert (warehouse.rows("one"), warehouse.rows("two")) == ([(2, 1)], [(1, 2)])


def test_a_table_can_be_loaded_from_itself(warehouse):
    warehouse.load({"id": range(2000)})
    keep_one = {"type": "filter", "where": "id = 7"}
    warehouse.load(warehouse.sink() | {"partitions": 2}, keep_one, mode="replace")
    assert warehouse.rows() == [(7,)]


def test_a_compaction_is_written_to_a_table(warehouse, tmp_path):
    days = [
        ingest(source=pa.table(rows), steps=[VERSIONED], sink={"type": "parquet", "path": tmp_path / day}).dataset
        for day, rows in {"a": {"id": [1, 2], "version": [2, 1]}, "b": {"id": [1, 3], "version": [1, 1]}}.items()
    ]
    assert compact(sources=days, sink=warehouse.sink()).verified
    assert compact(sources=days[1], sink=warehouse.sink(mode="merge")).rows_superseded == 1
    assert warehouse.rows() == [(1, 2), (2, 1), (3, 1)]


def test_a_compaction_does_not_replace_a_window_that_no_source_has(warehouse, tmp_path):
    rows = {"id": [1, 2, 3], "at": [date(2024, 5, day) for day in (1, 2, 3)]}
    warehouse.load(rows)
    days = [
        ingest(
            source=within({"field": "at", "start": f"2024-05-0{day}", "end": f"2024-05-0{day + 1}"}, **rows),
            steps=[TAG],
            sink={"type": "parquet", "path": tmp_path / str(day)},
        ).dataset
        for day in (1, 2, 3)
    ]
    compact(sources=days[:2], sink=warehouse.sink(mode="replace"))
    with pytest.raises(JobError, match="leave a gap"):
        compact(sources=days[::2], sink=warehouse.sink(mode="replace"))
    assert len(warehouse.rows()) == 3
