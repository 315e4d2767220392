"""Repairs of tables on a real PostgreSQL."""

import json
import random
import subprocess
import sys
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from airflow_provider_megadiff import DataError, JobError, Monitor, compare, ingest, keygen, repair
from tests.support.postgres import execute


@pytest.fixture
def sql(postgres, name):
    """Run SQL in which {t} is the target table and {s} is a source table."""
    return lambda text: execute(postgres, text.replace("{t}", name).replace("{s}", f"{name}_source"))


@pytest.fixture
def target(postgres, name):
    return {"type": "postgres", "url": postgres, "table": name}


@pytest.fixture
def source(target):
    return target | {"table": f"{target['table']}_source"}


@pytest.fixture
def fix(target, tmp_path):
    def run(left, **settings):
        settings = {"right": target, "out": tmp_path / "out", "apply": True, "delete": True} | settings
        return repair(pa.Table.from_pylist(left) if isinstance(left, list) else left, **settings)

    return run


@pytest.fixture
def drifted(sql):
    """Make a target that needs an update of 2, an insert of 3 and a delete of 4, and return the left rows."""
    sql("create table {t} (id int primary key, v text); insert into {t} values (1, 'a'), (2, 'old'), (4, 'extra')")
    return [{"id": 1, "v": "a"}, {"id": 2, "v": "new"}, {"id": 3, "v": "c"}]


DRIFTED = [(1, "a"), (2, "old"), (4, "extra")]
REPAIRED = [(1, "a"), (2, "new"), (3, "c")]


def counts(result):
    return result.inserted, result.updated, result.deleted, result.skipped, result.remaining


class BeforeWriting(Monitor):
    def __init__(self, action):
        super().__init__()
        self._action = action

    def begin(self, phase, total_rows=None):
        if phase.startswith("Writing"):
            self._action()


def test_a_dry_run_writes_nothing_and_its_script_does_the_repair(fix, sql, drifted, tmp_path):
    result = fix(drifted, apply=False)
    assert counts(result) == (1, 1, 1, 0, 3)
    assert sql("table {t} order by id") == DRIFTED
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["plan.json", "repair.sql"]
    sql((tmp_path / "out" / "repair.sql").read_text())
    assert sql("table {t} order by id") == REPAIRED


def test_without_delete_the_extra_row_remains(fix, drifted):
    assert counts(fix(drifted, delete=False)) == (1, 1, 0, 0, 1)


VALUES = {
    "bigint": ["0", "-9223372036854775808", "9007199254740993"],
    "numeric(12,2)": ["1.50", "-0.01", "'NaN'"],
    "numeric": ["1e-40", "12345678901234567890123456789012345678901.5"],
    "float8": ["0.1", "'Infinity'", "1e-300"],
    "real": ["0.1", "3e38"],
    "text": ["''", "'it''s \"x\"'", r"E'back\\slash\n%s $1'", "'é😀'", "'NULL'"],
    "char(4)": ["'a'", "'abcd'"],
    "bool": ["true", "false"],
    "bytea": [r"'\x'", r"'\x00ff'"],
    "uuid": ["'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'", "'00000000-0000-0000-0000-000000000000'"],
    "date": ["'2024-02-03'", "'0044-03-15 BC'", "'infinity'"],
    "timestamp": ["'2024-03-10 02:30:00.000001'", "'1900-01-01'"],
    "timestamptz": ["'2024-11-03 05:30Z'", "'2024-11-03 06:30Z'"],
    "interval": ["'1 mon -2 days 00:00:03.5'", "'-1 hour'"],
    "jsonb": ["""'{"a": [1, 2.5], "b": null}'""", """'"text"'""", "'[]'"],
    "json": ["""'{"b": 1,  "a": 2}'""", "'7'"],
    "int[]": ["'{}'", "'{1,NULL}'"],
    "text[]": ["""'{"a,b","NULL"}'""", "'{}'"],
    "inet": ["'10.0.0.1'", "'10.0.0.0/8'"],
}


@pytest.mark.parametrize("seed", range(4))
def test_any_damage_is_repaired_once_and_can_be_undone(fix, sql, source, target, seed):
    rng = random.Random(seed)
    types = [*list(VALUES)[seed::4], *rng.sample(list(VALUES), 3)]
    key_type = ["int", "text", "numeric(9,1)", "int"][seed]

    def pick(sql_type):
        return rng.choice([*VALUES[sql_type], "NULL"])

    def row(key):
        return f"('{key}', {', '.join(map(pick, types))})"

    columns = ", ".join(f"c{number} {sql_type}" for number, sql_type in enumerate(types))
    sql(f"create table {{s}} (id {key_type} primary key, {columns}); create table {{t}} (like {{s}} including all)")
    sql(f"insert into {{s}} values {', '.join(map(row, range(40)))}; insert into {{t}} table {{s}}")
    sql(f"insert into {{t}} values {', '.join(map(row, range(40, 45)))}; delete from {{t}} where id::int < 8")
    changes = [(rng.randrange(8, 30), rng.randrange(len(types))) for _ in range(30)]
    sql("; ".join(f"update {{t}} set c{n} = {pick(types[n])} where id = '{key}'" for key, n in changes))
    damaged = sql("select t::text from {t} t order by id")
    equal = "select id, xmin::text from {t} t where t::text in (select s::text from {s} s)"
    versions = set(sql(equal))

    first = fix(source)
    assert (first.inserted, first.deleted, first.skipped, first.remaining) == (8, 5, 0, 0)
    assert first.updated > 0
    assert first.summary.verdict == "match"
    assert versions <= set(sql(equal))
    assert counts(fix(source)) == (0, 0, 0, 0, 0)
    assert counts(fix(source, undo=first.undo_path)) == (5, first.updated, 8, 0, 0)
    assert sql("select t::text from {t} t order by id") == damaged


def test_only_the_lefts_own_values_go_to_the_columns_that_differ(fix, sql):
    sql("create table {t} (id int primary key, name text, price numeric, seen text, doc jsonb)")
    sql("""insert into {t} values (1, 'x', 1.004, 'mine', '{"at": "mine", "n": 1}')""")
    row = {"name": " Ann ", "price": Decimal("1.000"), "seen": "theirs", "doc": {"at": "theirs", "n": 2}}
    rules = [{"path": "name", "trim": True, "ignore_case": True}, {"path": "price", "tolerance": "0.01"}]
    assert counts(fix([{"id": 1} | row, {"id": 2} | row], rules=rules, ignore=["seen", "doc.at"])) == (1, 1, 0, 0, 0)
    assert sql("table {t} order by id") == [
        (1, " Ann ", Decimal("1.004"), "mine", {"at": "mine", "n": 2}),
        (2, *row.values()),
    ]


def test_cells_are_written_as_the_job_reads_them(fix, sql, tmp_path):
    sql("create table {t} (id int primary key, at timestamptz, day timestamptz, code text, n numeric(5,2))")
    (tmp_path / "a.csv").write_text("id,at,day,code,n\n1,2024-07-01 12:00:00,03/02/2024,007,1.5\n")
    rules = [{"path": "day", "as": "timestamp", "format": "dd/MM/yyyy"}]
    assert counts(fix(tmp_path / "a.csv", timezone="Europe/Berlin", rules=rules, ignore="at")) == (1, 0, 0, 0, 0)
    times = [datetime.fromisoformat(text) for text in ("2024-07-01 10:00", "2024-02-02 23:00")]
    assert sql("select id, at at time zone 'UTC', day at time zone 'UTC', code, n from {t}") == [
        (1, *times, "007", Decimal("1.5"))
    ]


def test_a_value_that_would_be_rounded_or_cut_is_skipped_and_named(fix, sql):
    sql("create table {t} (id int primary key, n numeric(5,2), s varchar(2))")
    rows = [{"id": 1, "n": 1.005, "s": "a"}, {"id": 2, "n": 1.0, "s": "abc"}, {"id": 3, "n": 1.25, "s": "ab"}]
    result = fix(rows)
    assert counts(result) == (1, 0, 0, 2, 2)
    assert [(row.key, row.column) for row in result.skipped_rows] == [("[1]", "n"), ("[2]", "s")]


def test_rows_that_another_writer_changed_are_skipped_and_never_undone(fix, sql, drifted):
    write = "update {t} set v = 'theirs' where id in (2, 4); insert into {t} values (3, 'c')"
    result = fix([*drifted, {"id": 5, "v": "e"}], monitor=BeforeWriting(lambda: sql(write)))
    assert counts(result) == (1, 0, 0, 3, 2)
    fix(drifted, undo=result.undo_path)
    assert sql("table {t} order by id") == [(1, "a"), (2, "theirs"), (3, "c"), (4, "theirs")]


def test_an_undo_leaves_later_changes_alone_and_refuses_another_table(fix, sql, drifted, source):
    file = fix(drifted).undo_path
    sql("update {t} set v = 'later' where id = 2; create table {s} (like {t})")
    with pytest.raises(JobError, match="belongs to"):
        fix(drifted, right=source, undo=file)
    assert counts(fix(drifted, undo=file)) == (1, 0, 1, 1, 1)
    assert sql("table {t} order by id") == [(1, "a"), (2, "later"), (4, "extra")]


KILLED_AT_THE_INSERT = """
import os, signal, sys
from airflow_provider_megadiff import repair
from airflow_provider_megadiff.stores.sql.postgres.repair import PostgresTarget

write = PostgresTarget._write_one
PostgresTarget._write_one = lambda self, transaction, change: (
    os.kill(os.getpid(), signal.SIGKILL) if change.action == "insert" else write(self, transaction, change)
)
repair(*sys.argv[1:3], out=sys.argv[3], apply=True, delete=True)
"""


def test_a_kill_half_way_changes_nothing(fix, sql, drifted, target, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(drifted))
    arguments = [tmp_path / "a.json", json.dumps(target), tmp_path / "out"]
    assert subprocess.run([sys.executable, "-c", KILLED_AT_THE_INSERT, *arguments], check=False).returncode == -9
    assert sql("table {t} order by id") == DRIFTED
    assert counts(fix(drifted)) == (1, 1, 1, 0, 0)
    assert len(list((tmp_path / "out").glob("undo-*.json"))) == 2


@pytest.mark.parametrize(
    ("left", "right", "settings", "cause"),
    [
        (None, {}, {"keys": "v"}, "not unique in PostgreSQL"),
        ([{"id": 1, "v": "a"}, {"id": 1, "v": "b"}], {}, {}, "not unique"),
        (pa.table({"id": pa.array([], "int32"), "v": pa.array([], "string")}), {}, {}, "is empty"),
        (None, {}, {"max_rows": 2}, "at most 2"),
        (None, {}, {"keys": []}, "Give the job 'keys'"),
        (None, {"table": None, "query": "select 1 as id"}, {}, "'query'"),
        (None, {"steps": [{"type": "select", "columns": ["id"]}]}, {}, "'steps'"),
    ],
)
def test_an_unsafe_repair_is_refused(fix, sql, drifted, target, left, right, settings, cause):
    sql("insert into {t} values (5, 'extra')")
    with pytest.raises((DataError, JobError), match=cause):
        fix(drifted if left is None else left, right=target | right, **settings)
    assert sql("table {t} order by id") == [*DRIFTED, (5, "extra")]


def test_a_file_is_no_target(fix, tmp_path):
    with pytest.raises(JobError, match="PostgreSQL or DynamoDB"):
        fix([{"id": 1}], right=tmp_path / "a.csv")


@pytest.mark.parametrize("is_late", [False, True])
def test_a_delete_that_would_cascade_is_refused(fix, sql, drifted, is_late):
    sql("create table {s} (parent int constraint has_parent references {t} on delete cascade)")
    add_child = BeforeWriting(lambda: sql("insert into {s} values (4)"))
    if not is_late:
        add_child.begin("Writing")
    with pytest.raises(DataError, match="has_parent"):
        fix(drifted, monitor=add_child, apply=is_late)
    assert (sql("table {t} order by id"), sql("table {s}")) == (DRIFTED, [(4,)])


def test_triggers_run_parents_come_first_and_sequences_move(fix, sql):
    sql(
        """create table {t} (id int generated always as identity primary key, boss int references {t} on delete cascade,
            twice int generated always as (id * 2) stored);
        insert into {t} overriding system value values (1, null), (7, null), (8, 7);
        create table {s} (what text);
        create function {t}() returns trigger language plpgsql as $$
            begin insert into {s} values (tg_op); return null; end $$;
        create trigger log after insert or update or delete on {t} for each row execute function {t}()"""
    )
    rows = [{"id": key, "boss": boss, "twice": key * 2} for key, boss in ((1, 2), (2, 3), (3, None))]
    assert counts(fix(rows)) == (2, 1, 2, 0, 0)
    assert sql("select what, count(*) from {s} group by 1 order by 1") == [("DELETE", 2), ("INSERT", 2), ("UPDATE", 1)]
    assert sql("insert into {t} default values returning id") == [(4,)]


def test_a_broken_constraint_fails_the_whole_repair(fix, sql, drifted):
    sql("alter table {t} add constraint not_c check (v <> 'c')")
    with pytest.raises(DataError, match="not_c"):
        fix(drifted)
    assert sql("table {t} order by id") == DRIFTED


def test_a_row_outside_one_window_is_updated_and_neither_inserted_nor_deleted(fix, sql, source, target):
    sql("create table {s} (id int primary key, day date); create table {t} (like {s} including all)")
    sql("insert into {s} values (1, '2024-01-02'), (2, '2024-01-03'), (3, '2023-01-01')")
    sql("insert into {t} values (1, '2024-01-01'), (2, '2024-01-02'), (4, '2023-01-01')")
    window = {"window": {"field": "day", "start": "2024-01-02", "end": "2024-01-03"}}
    assert counts(fix(source | window, right=target | window)) == (0, 2, 0, 0, 0)
    assert sql("select id, day::text from {t} where id <> 1 order by id") == [(2, "03/01/2024"), (4, "01/01/2023")]


def test_keys_and_names_may_hold_quotes(fix, postgres, target, tmp_path):
    table = '"it\'s ""a"" table; --"'
    execute(postgres, f'create table {table} ("k\'""ey" text primary key, "v %s $1" text)')
    execute(postgres, f"insert into {table} values ('o''b\\', 'old'), ('\"); drop', 'extra')")
    rows = [{"key": "o'b\\", "v %s $1": "'; --\\"}, {"key": "$1\n%s", "v %s $1": None}]
    right = target | {"table": table, "rename": {"k'\"ey": "key"}}
    result = fix(rows, right=right)
    assert counts(result) == (1, 1, 1, 0, 0)
    fix(rows, right=right, undo=result.undo_path)
    fix(rows, right=right, apply=False)
    execute(postgres, (tmp_path / "out" / "repair.sql").read_text())
    assert compare(pa.Table.from_pylist(rows), right).matches


def test_masked_fields_get_their_real_values_and_reach_no_file(fix, sql, tmp_path):
    sql("create table {t} (email text primary key, ssn text)")
    sql("insert into {t} values ('s3cret-a', 's3cret-old'), ('s3cret-gone', 's3cret')")
    before, rows = sql("table {t} order by 1"), [{"email": f"s3cret-{n}", "ssn": f"s3cret-{n * 2}"} for n in "abc"]
    settings = {"rules": [{"path": "email", "mask": True}, {"path": "ssn", "mask": True}]}
    with pytest.raises(JobError, match="keyring"):
        fix(rows, **settings)
    keygen(tmp_path / "keys.json")
    settings["keyring"] = {"path": tmp_path / "keys.json"}
    result = fix(rows, **settings)
    assert sql("table {t} order by 1") == [tuple(row.values()) for row in rows]
    fix(rows, undo=result.undo_path, **settings)
    assert sql("table {t} order by 1") == before
    files = [file for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert [file for file in files if b"s3cret" in file.read_bytes() or file.suffix == ".sql"] == []


def test_a_table_of_ciphertext_gets_ciphertext(fix, sql, target, tmp_path):
    keygen(tmp_path / "keys.json")
    keyring = {"path": tmp_path / "keys.json"}
    steps = [{"type": "encrypt", "fields": ["ssn"], "keyring": keyring}]
    ingest(source=pa.table({"id": [1], "ssn": ["old"]}), steps=steps, sink=target)
    rows = [{"id": 1, "ssn": "new"}, {"id": 2, "ssn": "other"}]
    assert counts(fix(rows, keys="id", ignore="ssn")) == (0, 0, 0, 1, 1)
    assert counts(fix(rows, keys="id", keyring=keyring)) == (1, 1, 0, 0, 0)
    assert sql("select distinct left(ssn, 4) from {t}") == [("md1:",)]


def test_the_left_may_have_steps(fix, sql, drifted, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps([*drifted, {"id": 9, "v": "dropped"}]))
    left = {"type": "json", "path": tmp_path / "a.json", "steps": [{"type": "filter", "where": "id < 9"}]}
    assert counts(fix(left)) == (1, 1, 1, 0, 0)
    assert sql("table {t} order by id") == REPAIRED


STORED = Path(__file__).parents[2] / "fixtures" / "format-1"


@pytest.mark.parametrize("file", ["undo.json", "undo-encrypted.json"])
def test_a_stored_undo_file_still_undoes(fix, sql, drifted, tmp_path, file):
    here = json.loads(Path(fix(drifted).plan_path).read_text())["target"]
    (tmp_path / file).write_text(json.dumps(json.loads((STORED / "repair" / file).read_text()) | {"target": here}))
    fix(drifted, undo=tmp_path / file, keyring={"path": STORED / "repair" / "keys.json"})
    assert sql("table {t} order by id") == DRIFTED


def test_a_plan_is_written_as_the_stored_one_was(fix, drifted):
    today, stored = (
        json.loads(Path(file).read_text()) for file in (fix(drifted).plan_path, STORED / "repair/plan.json")
    )
    assert today | {"target": None} == stored | {"target": None}


@pytest.mark.parametrize(("content", "cause"), [('{"format": 2}', "newer format"), ('{"format": 1, "cha', "damaged")])
def test_a_bad_undo_file_is_refused(fix, drifted, tmp_path, content, cause):
    (tmp_path / "undo.json").write_text(content)
    with pytest.raises(DataError, match=cause):
        fix(drifted, undo=tmp_path / "undo.json")
