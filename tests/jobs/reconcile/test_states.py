"""Every table gets a state, and only a match of all is a match."""

import json
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

import airflow_provider_megadiff as md
from airflow_provider_megadiff.jobs.reconcile import tables
from tests.support.reconcile import get_states, list_structure, make_shops, run_sqlite

ALL_MATCH = dict.fromkeys(("customers", "log", "orders", "unused"), "match")


def test_equal_databases_match_by_their_own_keys(tmp_path):
    result = md.reconcile(*make_shops(tmp_path))
    assert (result.verdict, result.passed, get_states(result)) == ("match", True, ALL_MATCH)
    assert [table.summary.keys for table in result.tables.values()] == [["id"], [], ["id"], []]
    assert not any(table.structure for table in result.tables.values())


def test_each_kind_of_trouble_is_a_state_and_stops_no_other_table(tmp_path):
    broken = "CREATE TABLE broken (v TEXT); INSERT INTO broken VALUES (CAST(x'ff' AS TEXT));"
    left = f"{broken} CREATE TABLE lost (id); CREATE TABLE tmp_1 (id);"
    right = (
        f"{broken} CREATE TABLE added (id); UPDATE orders SET total = 0 WHERE id = 2; DELETE FROM log WHERE rowid = 1"
    )
    result = md.reconcile(*make_shops(tmp_path, left, right), exclude="TMP_*")
    assert get_states(result) == ALL_MATCH | {
        "added": "right_only",
        "broken": "error",
        "log": "differ",
        "lost": "left_only",
        "orders": "differ",
        "tmp_1": "excluded",
    }
    assert (result.verdict, result.passed) == ("differ", False)
    assert (result.tables["orders"].summary.changed, result.tables["log"].summary.left_only) == (1, 1)
    assert "not valid UTF-8" in result.tables["broken"].error


def test_nothing_to_compare_is_no_match(tmp_path):
    result = md.reconcile(*make_shops(tmp_path), exclude="*")
    assert (result.verdict, result.passed) == ("differ", False)


@pytest.mark.parametrize("settings", [{"include": ["orders", "ordrs"]}, {"tables": {"ordrs": {"keys": []}}}])
def test_a_name_that_no_side_has_is_an_error(tmp_path, settings):
    result = md.reconcile(*make_shops(tmp_path), **settings)
    assert (result.tables["ordrs"].state, result.tables["orders"].state, result.passed) == ("error", "match", False)
    assert "Did you mean 'orders'" in result.tables["ordrs"].error


def test_tables_pair_by_the_job_then_by_name_then_regardless_of_case(tmp_path):
    right = """ALTER TABLE log RENAME TO old; ALTER TABLE old RENAME TO "LOG";
        ALTER TABLE customers RENAME TO clients; ALTER TABLE clients RENAME id TO client_id;
        CREATE TABLE customers (id)"""
    own = {"customers": {"right": {"table": "clients", "rename": {"client_id": "id"}}}}
    result = md.reconcile(*make_shops(tmp_path, right=right), tables=own, fail_on_structure=True)
    assert get_states(result) == ALL_MATCH | {"customers (right)": "right_only"}
    assert (result.tables["log"].right_name, result.tables["customers"].right_name) == ("LOG", "clients")


def test_a_query_takes_the_place_of_its_table(tmp_path):
    sides = make_shops(tmp_path, right="INSERT INTO orders VALUES (4, 2, 40)")
    result = md.reconcile(*sides, tables={"orders": {"right": {"query": "SELECT * FROM orders WHERE id < 4"}}})
    assert get_states(result) == ALL_MATCH


def test_a_view_is_compared_only_with_a_table_or_when_it_is_named(tmp_path):
    views = "CREATE VIEW big AS SELECT * FROM orders WHERE total > 10;"
    sides = make_shops(tmp_path, views, f"{views} DROP TABLE unused; CREATE VIEW unused AS SELECT 1 AS id")
    result = md.reconcile(*sides)
    assert get_states(result) == ALL_MATCH | {"unused": "differ"}
    assert result.summary.skipped == {"left": {"view": ["big"]}, "right": {"view": ["big"]}}
    assert md.reconcile(*sides, include="big").tables["big"].summary.equal == 2


def test_limits_let_a_table_pass_but_not_match(tmp_path):
    sides = make_shops(tmp_path, right="DELETE FROM orders WHERE id = 1")
    result = md.reconcile(*sides, tables={"orders": {"max_differing_rows": 1}})
    assert (result.verdict, result.passed, result.tables["orders"].state) == ("differ", True, "differ")


def test_shared_rules_apply_where_they_can(tmp_path):
    sides = make_shops(tmp_path, right="UPDATE customers SET seen = 'x'; UPDATE orders SET total = total + 1")
    assert get_states(md.reconcile(*sides, ignore="seen", rules=[{"path": "*", "tolerance": 1}])) == ALL_MATCH
    with pytest.raises(md.JobError, match=r"No table has a column for the rule on 'emial'. Did you mean 'email'"):
        md.reconcile(*sides, rules=[{"path": "emial", "mask": True}])
    own = md.reconcile(*sides, tables={"orders": {"ignore": "seen"}}).tables["orders"]
    assert (own.state, "there is no column 'seen'" in own.error) == ("error", True)


def test_a_table_whose_columns_are_all_ignored_is_no_match(tmp_path):
    table = md.reconcile(*make_shops(tmp_path), tables={"log": {"ignore": "*"}}).tables["log"]
    assert (table.state, table.error.startswith("No column was compared")) == ("error", True)


def test_an_ignored_key_gives_way_to_a_unique_one(tmp_path):
    sides = make_shops(tmp_path, right="UPDATE customers SET id = id + 10")
    summary = md.reconcile(*sides, include="customers", ignore="id").tables["customers"].summary
    assert (summary.keys, summary.equal) == (["email"], 2)


def test_a_shared_mask_follows_a_rename(tmp_path):
    sides = make_shops(tmp_path, right="UPDATE customers SET seen = 'private' || id")
    renamed = {"rename": {"seen": "visit"}}
    own = {"customers": {"left": renamed, "right": renamed}}
    result = md.reconcile(*sides, rules=[{"path": "seen", "mask": True}], tables=own, out=tmp_path / "out")
    assert result.tables["customers"].summary.changed == 2
    assert not [file for file in (tmp_path / "out").rglob("*.*") if b"private1" in file.read_bytes()]


def test_differences_of_structure_are_reported_and_fail_only_if_asked(tmp_path):
    right = """DROP TABLE customers; CREATE TABLE customers (ID INTEGER PRIMARY KEY, email TEXT, seen TEXT);
        INSERT INTO customers VALUES (1, 'ann@example.org', 'monday'), (2, 'bo@example.org', 'monday');
        CREATE TABLE copy AS SELECT * FROM orders; DROP TABLE orders; ALTER TABLE copy RENAME TO orders"""
    sides = make_shops(tmp_path, right=right)
    result = md.reconcile(*sides)
    assert result.matches
    assert list_structure(result.tables["customers"]) == [
        ("unique_key", ["email"], "unique", None),
        ("nullability", ["email"], "not null", "nullable"),
    ]
    assert list_structure(result.tables["orders"]) == [
        ("primary_key", ["id"], "(id)", None),
        ("foreign_key", ["customer"], "refers to customers (id)", None),
        ("nullability", ["id"], "not null", "nullable"),
    ]
    assert get_states(md.reconcile(*sides, fail_on_structure="foreign_key")) == ALL_MATCH | {"orders": "differ"}
    assert not md.reconcile(*sides, fail_on_structure=True).tables["customers"].passed


def test_a_folder_holds_files_datasets_and_lake_tables(tmp_path):
    rows, folder = pa.table({"id": [1, 2], "v": ["a", "b"]}), tmp_path / "lake"
    write_deltalake(folder / "delta", rows)
    md.ingest(source=rows, steps=[{"type": "tag", "primary_key": "id"}], sink={"type": "avro", "path": folder / "set"})
    pq.write_table(rows, folder / "Plain.parquet")
    for name in ("text.csv", "text.csv.bak", "README.md", "_SUCCESS"):
        (folder / name).write_text("id,v,note\n1,a,x\n2,b,y\n")
    script = "CREATE TABLE {0} (id INTEGER, v TEXT); INSERT INTO {0} VALUES (1, 'a'), (2, 'b');"
    database = run_sqlite(tmp_path / "db", "".join(map(script.format, ("delta", '"set"', "plain", "text"))))
    result = md.reconcile(folder, database, ignore="note")
    assert get_states(result) == dict.fromkeys(("delta", "Plain", "set", "text"), "match") | {
        "text.csv.bak": "left_only"
    }
    assert result.tables["set"].summary.keys == ["id"]
    assert result.summary.skipped == {"left": {"unrelated_file": ["README.md"]}}
    with pytest.raises(md.JobError, match="is one table"):
        md.reconcile(folder / "delta", database)
    with pytest.raises(md.JobError, match="among the tables of the left side"):
        md.reconcile(folder, database, out=folder / "out")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"left": {"type": "sql", "url": "sqlite:///a", "table": "t"}}, "a side is many tables"),
        ({"left": {"type": "sql", "url": "sqlite:///a", "shema": "t"}}, "unknown setting 'shema'"),
        ({"left": {"type": "spark_sql"}}, "has no list of tables"),
        ({"left": "sqlite:///missing.db"}, "Cannot list the tables of the left side"),
        ({"tables": {"orders": {"kesy": "id"}}}, "orders: unknown setting 'kesy'"),
        ({"tables": {"orders": {"out": "x"}}}, "a setting of the whole job"),
        ({"include": []}, "include"),
        ({"resume": True}, "'resume' needs 'out'"),
    ],
)
def test_a_wrong_job_is_refused(tmp_path, settings, message):
    left, right = make_shops(tmp_path)
    with pytest.raises(md.JobError, match=message):
        md.reconcile(**{"left": left, "right": right} | settings)


def test_an_unexpected_error_stays_in_its_table_and_quotes_nothing(tmp_path, monkeypatch):
    compare_in = tables.compare_in

    def fail_on_orders(session, job, **options):
        if job.left.table == "orders":
            raise ValueError("a private value")
        return compare_in(session, job, **options)

    monkeypatch.setattr(tables, "compare_in", fail_on_orders)
    result = md.reconcile(*make_shops(tmp_path))
    assert get_states(result) == ALL_MATCH | {"orders": "error"}
    assert "private" not in json.dumps(result.summary.to_dict())


def test_tables_run_at_once_and_keep_no_rows_afterwards(tmp_path, monkeypatch):
    together, compare_in = threading.Barrier(2, timeout=30), tables.compare_in

    def wait_for_another(*arguments, **options):
        together.wait()
        return compare_in(*arguments, **options)

    monkeypatch.setattr(tables, "compare_in", wait_for_another)
    before = pa.total_allocated_bytes()
    result = md.reconcile(*make_shops(tmp_path), max_tables=2, memory_limit="1GB")
    assert result.matches
    assert pa.total_allocated_bytes() <= before


def test_a_table_may_have_a_source_of_another_type(tmp_path):
    (tmp_path / "log.csv").write_text("line,size\na,1\nb,2\na,1\n")
    own = {"log": {"right": {"type": "csv", "path": tmp_path / "log.csv"}}}
    assert get_states(md.reconcile(*make_shops(tmp_path, right="DELETE FROM log"), tables=own)) == ALL_MATCH
