"""`method: digest` must give what `method: rows` gives, on real PostgreSQL."""

import hashlib
import json
import random
import re
import struct
from collections import Counter
from itertools import count
from types import SimpleNamespace

import pyarrow as pa
import pytest

from airflow_provider_megadiff import compare, reconcile, repair
from airflow_provider_megadiff.errors import DataError, JobError, TransientError
from airflow_provider_megadiff.jobs.compare import digest
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.report.story import list_notes
from airflow_provider_megadiff.stores.sql.postgres.digest import PostgresDigester
from airflow_provider_megadiff.values.json.from_arrow import render
from tests.support.cli import run_command
from tests.support.postgres import execute
from tests.support.reading import WITH_SERVERS
from tests.support.summaries import without_times

pytestmark = WITH_SERVERS

ABOUT_THE_METHOD = ("method", "digest", "digest_fallback", "partial", "job", "sources")
_numbers = count()


def create_table(url, columns, rows, **settings):
    """`rows` is a query, or the text of each row's values."""
    name = f"digested_{next(_numbers)}"
    query = rows if isinstance(rows, str) else "VALUES " + ", ".join(f"({row})" for row in rows)
    execute(url, f"CREATE TABLE {name} ({columns}); " + (f"INSERT INTO {name} {query}" if rows else ""))
    return {"type": "postgres", "url": url, "table": name, **settings}


def create_database(postgres, options=""):
    name = f"digested_{next(_numbers)}"
    execute(postgres, f"CREATE DATABASE {name} TEMPLATE template0 {options}")
    return name, f"{postgres.rpartition('/')[0]}/{name}"


def render_rows(batch):
    return render(batch.to_struct_array()).to_pylist()


def list_saved_rows(result):
    tables = (result.left_only, result.right_only, result.changes, result.side_by_side)
    return [Counter(text for batch in pa.table(table).to_batches() for text in render_rows(batch)) for table in tables]


def compare_both_ways(left, right, **settings):
    """Check that both methods agree, and return the summary of the job that asked for digests."""
    with compare(left, right, **settings) as rows, compare(left, right, method="digest", **settings) as digested:
        skipped = (*ABOUT_THE_METHOD, *digested.summary.partial)
        assert without_times(digested.summary, *skipped) == without_times(rows.summary, *skipped)
        assert list_saved_rows(digested) == list_saved_rows(rows)
        return digested.summary


def get_counts(summary):
    return summary.equal, summary.changed, summary.left_only, summary.right_only


@pytest.fixture(scope="module")
def orders(postgres):
    """2,000 rows, of which one is changed, one is on the left only and one on the right only."""
    columns = "id int PRIMARY KEY, name text, price numeric, at timestamptz, day date, extra jsonb"
    rows = """SELECT n, 'Name ' || n, n / 4.0, '2024-05-01 00:00Z'::timestamptz + n * interval '1 minute',
        '2024-05-01'::date + n % 3, jsonb_build_object('n', n) FROM generate_series(1, 2000) n"""
    left, right = (create_table(postgres, columns, rows) for _ in range(2))
    execute(postgres, f"UPDATE {right['table']} SET name = 'NAME 7', price = 1.76 WHERE id = 7")
    execute(postgres, f"UPDATE {right['table']} SET id = 2001 WHERE id = 9")
    return left, right


def test_only_the_buckets_that_disagree_are_fetched(orders):
    summary = compare_both_ways(*orders, keys=["id"])
    assert (summary.method, get_counts(summary)) == ("digest", (1998, 1, 1, 1))
    assert summary.digest.differing_buckets <= 3
    assert 2 <= summary.digest.fetched_rows["left"] < 100
    assert "duplicate_keys" in summary.partial


def test_equal_tables_send_no_row(orders):
    summary = compare_both_ways(orders[0], orders[0], keys=["id"])
    assert (summary.verdict, summary.equal, summary.digest.fetched_rows) == ("match", 2000, {"left": 0, "right": 0})


@pytest.mark.parametrize(
    ("types", "left", "right"),
    [
        pytest.param("text", ["1, NULL, 'x'"], ["1, '', 'x'"], id="null and the empty string"),
        pytest.param("text", ["1, NULL, 'x'"], ["1, 'x', NULL"], id="null moves between columns"),
        pytest.param("text", ["1, 'ab', 'c'"], ["1, 'a', 'bc'"], id="text moves between columns"),
        pytest.param("text", ["1, 'a|', 'b'"], ["1, 'a', '|b'"], id="a separator moves between columns"),
        pytest.param("text", ["1, 'a', 'b'"], ["1, 'a ', 'b'"], id="a trailing space"),
        pytest.param("int", ["1, 10, 0", "2, 20, 0"], ["1, 11, 0", "2, 19, 0"], id="two changes that cancel"),
        pytest.param("int", ["1, 10, 0", "2, 20, 0"], ["1, 20, 0", "2, 10, 0"], id="values swapped between rows"),
        pytest.param("int", ["1, 10, 0"] * 2, ["1, 11, 0"] * 2, id="the same change in a repeated row"),
        pytest.param("float8", ["1, 0.1, 0"], ["1, 0.10000000000000002, 0"], id="the last bit of a float"),
        pytest.param("float8", ["1, 'NaN', 0"], ["1, NULL, 0"], id="NaN and null"),
        pytest.param("int[]", ["1, '{}', '{1}'"], ["1, NULL, '{1}'"], id="an empty array and null"),
        pytest.param("int[]", ["1, '{{1},{2}}', '{}'"], ["1, '{{1,2}}', '{}'"], id="the shape of an array"),
    ],
)
def test_differences_that_fool_checksums_are_found_within_one_bucket(postgres, types, left, right):
    columns = f"id int, a {types}, b {types}"
    summary = compare_both_ways(*(create_table(postgres, columns, rows) for rows in (left, right)), keys=["id"])
    assert (summary.method, summary.digest.buckets, get_counts(summary)) == ("digest", 1, (0, len(left), 0, 0))


VALUES = {
    "int8": ["0", "1", "-1", "9223372036854775807"],
    "numeric": ["1", "1.0", "1.00", "0", "0.0", "NaN", "1e40"],
    "numeric(6,2)": ["1", "1.01", "-1"],
    "float8": ["0", "-0", "NaN", "-NaN", "Infinity", "1.5"],
    "text": ["", " ", "a", "a ", "A", "é", "NULL"],
    "char(3)": ["", "a", "a ", " a"],
    "bytea": ["", "\\x00", "a"],
    "bool": ["t", "f"],
    "uuid": ["00000000-0000-0000-0000-000000000000", "00000000-0000-0000-0000-000000000001"],
    "timestamptz": ["2024-05-01 00:00Z", "2024-05-01 02:00+02", "2024-05-01 00:00:00.000001Z", "infinity"],
    "date": ["2024-05-01", "-infinity"],
    "interval": ["1 day", "24 hours", "0"],
    "inet": ["127.0.0.1", "127.0.0.1/8"],
    "jsonb": ["null", "1", "1.0", '"1"', '{"a": [1]}', "{}"],
    "text[]": ["{}", "{NULL}", '{""}', "{a,b}", "[0:1]={a,b}"],
}
RULES = [{"trim": True}, {"ignore_case": True}, {"empty_equals_null": True}, {"time_precision": "s"}, {"mask": True}]


@pytest.mark.parametrize("seed", range(len(VALUES)))
def test_both_methods_give_the_same_verdict_counts_and_rows(postgres, monkeypatch, seed):
    monkeypatch.setattr(digest, "ROWS_PER_BUCKET", 2)
    draw = random.Random(seed)
    types = [list(VALUES)[seed], "int8", *draw.sample(list(VALUES), 2)]

    def draw_value(kind):
        return draw.choice(["NULL", *(f"'{value}'" for value in VALUES[kind])])

    left = [list(map(draw_value, types)) for _ in range(40)]
    right = [list(row) for row in left]
    for _ in range(draw.randrange(4)):
        column = draw.randrange(len(types))
        draw.choice(right)[column] = draw_value(types[column])
    right = draw.sample(right, 40 - draw.randrange(2)) + draw.sample(right, draw.randrange(2))
    columns = ", ".join(f"c{index} {kind}" for index, kind in enumerate(types))
    sides = [create_table(postgres, columns, list(map(", ".join, rows))) for rows in (left, right)]
    keys = draw.choice([[], ["c0", "c1"], ["c1", "c0", "c2"]])
    rules = [{"path": "*", **draw.choice(RULES)}] if keys and draw.random() < 0.5 else []
    assert compare_both_ways(*sides, keys=keys, rules=rules).method == "digest"


@pytest.mark.parametrize(("kind", "one", "other"), [("numeric", "1.0", "1.00"), ("float8", "'0'", "'-0'")])
def test_equal_keys_with_other_bytes_share_a_bucket(postgres, kind, one, other):
    def create(*rows):
        filler = [f"{number}, 0" for number in range(10, 500)]
        return create_table(postgres, f"id {kind}, value int", [*(f"{k}::{kind}, {v}" for k, v in rows), *filler])

    # Apart, the identical pair would leave 10 and 12, which are not within the tolerance.
    left, right = create((one, 11), (other, 10)), create((one, 11), (other, 12))
    summary = compare_both_ways(left, right, keys=["id"], rules=[{"path": "value", "tolerance": 1}])
    assert (summary.verdict, summary.duplicate_keys["left"], summary.digest.differing_buckets) == ("match", 1, 1)


MAY_FIRST = {"start": "2024-05-01T00:03:00.5Z", "end": "2024-05-02T00:00:00.5Z"}


@pytest.mark.parametrize(
    ("of_sides", "settings"),
    [
        ({}, {"keys": []}),
        ({}, {"ignore": ["name", "price"]}),
        ({}, {"fields": ["name"]}),
        ({}, {"rules": [{"path": "name", "ignore_case": True}, {"path": "price", "tolerance": 0.01}]}),
        ({}, {"rules": [{"path": "id", "mask": True}, {"path": "extra.n", "ignore": True}]}),
        ({}, {"keys": ["id", "name"], "rules": [{"path": "name", "ignore_case": True}]}),
        ({}, {"recheck": {"delay": 0}}),
        ({"rename": {"name": "price", "price": "name"}}, {}),
        ({"protect": ["name"]}, {}),
        ({"partitions": 3}, {}),
        ({"partition_column": "id"}, {}),
        ({"window": {"field": "at", **MAY_FIRST}}, {"ignore": ["at"]}),
        ({"window": {"field": "when", **MAY_FIRST}, "rename": {"day": "when"}}, {"fields": ["name"]}),
    ],
    ids=json.dumps,
)
def test_settings_that_work_with_digests(orders, of_sides, settings):
    summary = compare_both_ways(*(side | of_sides for side in orders), **{"keys": ["id"], **settings})
    assert (summary.method, summary.unused_rules) == ("digest", [])
    assert summary.digest.fetched_rows["left"] < 100


@pytest.mark.parametrize(
    ("of_sides", "settings", "reason"),
    [
        ({"steps": [{"type": "filter", "where": "id > 8"}]}, {}, "has steps"),
        ({"window": {"field": "day", "timezone": "Asia/Tokyo", **MAY_FIRST}}, {}, "has a window"),
        ({"protect": ["extra.n"]}, {}, "protects a path"),
        ({}, {"keys": ["extra.n"]}, "lies inside a column"),
        ({}, {"keys": ["name"], "rules": [{"path": "name", "ignore_case": True}]}, "every key has a rule"),
        ({}, {"rules": [{"path": "name", "as": "number"}]}, "'name' is converted"),
    ],
)
def test_other_settings_read_the_rows_and_say_why(orders, of_sides, settings, reason):
    summary = compare_both_ways(*(side | of_sides for side in orders), **{"keys": ["id"], **settings})
    assert (summary.method, summary.digest, summary.partial) == ("rows", None, [])
    assert any(note.startswith("Digests were not used") and reason in note for note in list_notes(summary))


@pytest.mark.parametrize(
    ("left", "right", "value"), [("timestamp", "timestamptz", "'2024-05-01 00:00Z'"), ("text", "jsonb", "'1'")]
)
def test_the_same_bytes_in_unlike_types_prove_nothing(postgres, left, right, value):
    sides = [create_table(postgres, f"id int, value {kind}", [f"1, {value}"]) for kind in (left, right)]
    summary = compare_both_ways(*sides, keys=["id"], timezone="Asia/Tokyo")
    assert (summary.changed, summary.digest_fallback) == (1, "the column 'value' has a different type on each side")


def test_other_stores_and_counts_read_no_digests(orders):
    summary = compare_both_ways(orders[0], pa.table({"id": [1]}), keys=["id"])
    assert summary.digest_fallback == "the right side's store cannot digest its rows"
    assert compare(*orders, count_only=True, method="digest").summary.digest_fallback == "the job only counts rows"
    with pytest.raises(JobError, match=r"method.*digest"):
        compare(*orders, method="hash")


def test_queries_empty_sides_and_columns_on_one_side(postgres, orders):
    def query(side, text):
        return {"type": "postgres", "url": postgres, "query": text.format(side["table"])}

    left = query(orders[0], "SELECT id, name, price FROM {}")
    summary = compare_both_ways(left, query(orders[0], 'SELECT name AS "NAME", id FROM {}'), keys=["id"])
    assert (summary.method, summary.verdict, summary.columns_left_only) == ("digest", "differ", ["price"])
    empty = query(orders[0], "SELECT id, name, price FROM {} WHERE false")
    assert get_counts(compare_both_ways(left, empty, keys=["id"])) == (0, 0, 2000, 0)
    assert compare_both_ways(empty, empty, keys=["id"], allow_empty=True).verdict == "match"


def test_choosing_buckets_does_not_split_the_groups_of_a_query(postgres):
    execute(postgres, "CREATE EXTENSION IF NOT EXISTS citext")
    rows = "SELECT 'k' || n, 1 FROM generate_series(1, 2000) n"
    # Without K7, whose bytes choose another bucket, the group of k7 would have the right side's sum.
    parts = create_table(postgres, "id citext, n int", f"{rows} UNION ALL VALUES ('K7', 5)")
    left = {"type": "postgres", "url": postgres, "query": f"SELECT id, sum(n) AS n FROM {parts['table']} GROUP BY id"}
    summary = compare_both_ways(left, create_table(postgres, "id citext, n int8", rows), keys=["id"])
    assert (summary.method, summary.verdict) == ("digest", "differ")


@pytest.mark.parametrize("method", ["rows", "digest"])
def test_more_columns_than_a_statement_takes_are_named_as_the_cause(postgres, method):
    table = create_table(postgres, "id int, " + ", ".join(f"list_{number} int[]" for number in range(840)), [])
    with pytest.raises(JobError, match="too many columns for one statement"):
        compare(table, table, keys=["id"], method=method)


def test_a_query_that_gives_other_rows_each_time_gets_no_verdict(postgres):
    growing = "SELECT generate_series(1, (extract(epoch FROM now()) * 1000)::int8 % 10000) AS id"
    side = {"type": "postgres", "url": postgres, "query": growing}
    with pytest.raises(TransientError, match="Set 'method: rows'"):
        compare(side, side, keys=["id"], method="digest")


@pytest.mark.parametrize("phase", ["Digesting", "Reading"])
def test_a_write_between_the_passes_is_not_seen(postgres, phase):
    left, right = (create_table(postgres, "id int, name text", ["1, 'a'", f"2, '{name}'"]) for name in "bc")

    class Writer(Monitor):
        def begin(self, name, total_rows=None):
            if name.startswith(phase):
                execute(postgres, f"DELETE FROM {right['table']}; INSERT INTO {right['table']} TABLE {left['table']}")

    result = compare(left, right, keys=["id"], method="digest", monitor=Writer())
    assert (result.summary.method, get_counts(result.summary)) == ("digest", (1, 1, 0, 0))
    assert compare(left, right, keys=["id"], method="digest").matches


def test_each_run_has_its_own_salt(orders, monkeypatch):
    sums, find_differing = [], digest._find_differing
    monkeypatch.setattr(digest, "_find_differing", lambda own: sums.append(own["left"]) or find_differing(own))
    for _ in range(2):
        compare(*orders, keys=["id"], method="digest")
    first, second = sums
    assert (first[:, 0] == second[:, 0]).all()
    assert (first[:, 1:] != second[:, 1:]).all()


def test_the_server_sums_128_bits_of_each_rows_sha256(postgres, monkeypatch):
    sums, find_differing, salt = [], digest._find_differing, bytes(range(16))
    monkeypatch.setattr(digest, "_find_differing", lambda own: sums.append(own["left"]) or find_differing(own))
    monkeypatch.setattr(digest, "os", SimpleNamespace(urandom=lambda _: salt))
    monkeypatch.setattr(digest, "ROWS_PER_BUCKET", 1000)
    table = create_table(postgres, "id int, name text", "SELECT generate_series(1, 500), NULL")
    compare(table, table, keys=["id"], method="digest")
    # The number of columns, and then the type, the length and the bytes of each.
    frames = (struct.pack(">6i", 2, 23, 4, number, 25, -1) for number in range(1, 501))
    words = [struct.unpack("<4i", hashlib.sha256(salt + frame).digest()[:16]) for frame in frames]
    halves = [sum((own[first + 1] << 32) + own[first] for own in words) % 2**64 for first in (2, 0)]
    assert sums[0].view("u8").tolist() == [[500, *halves]]


def test_digests_depend_on_no_setting_collation_or_encoding(postgres):
    name, latin = create_database(postgres, "ENCODING 'LATIN1'")
    odd = {"TimeZone": "Asia/Tokyo", "DateStyle": "German", "extra_float_digits": "-9", "bytea_output": "escape"}
    odd |= {"IntervalStyle": "iso_8601", "parallel_setup_cost": "0", "min_parallel_table_scan_size": "0"}
    execute(postgres, "; ".join(f"ALTER DATABASE {name} SET {key} = '{value}'" for key, value in odd.items()))
    latin += "?client_encoding=UTF8"
    execute(postgres, "CREATE DOMAIN digested_score AS float8")
    rest = "span tstzrange, took interval, raw bytea"
    rows = """SELECT 'é' || n, n / 7.0, tstzrange('2024-05-01 00:00Z', NULL), '1 day', '\\xe9'
        FROM generate_series(1, 200) n"""
    left = create_table(postgres, f'id text COLLATE "POSIX", score digested_score, {rest}', rows)
    summary = compare_both_ways(left, create_table(latin, f"id varchar(9), score float8, {rest}", rows), keys=["id"])
    assert (summary.equal, summary.digest.differing_buckets) == (200, 0)
    # Both servers store the bytes C3 A9.
    sides = [create_table(url, "id int, name text", [row]) for url, row in ((postgres, "1, 'é'"), (latin, "1, 'Ã©'"))]
    assert compare_both_ways(*sides, keys=["id"]).changed == 1


def test_a_sample_stops_the_digests_when_most_rows_differ(orders, postgres, monkeypatch):
    monkeypatch.setattr(digest, "_SAMPLED_SHARE", 8)
    assert compare(*orders, keys=["id"], method="digest").summary.method == "digest"
    left, right = (create_table(postgres, "id int, n int", f"SELECT generate_series(1, 2000), {n}") for n in (1, 2))
    assert "a sample showed" in compare(left, right, keys=["id"], method="digest").summary.digest_fallback


def test_a_fetch_that_loses_rows_gets_no_verdict(orders, monkeypatch):
    monkeypatch.setattr(PostgresDigester, "read_buckets", lambda *_: [])
    with pytest.raises(TransientError, match="and 0 in the next"):
        compare(*orders, keys=["id"], method="digest")


def test_the_terminal_and_the_report_say_what_is_partial(postgres, tmp_path):
    rows = "SELECT n, n % 100, n % 100 = {} FROM generate_series(1, 5000) n"
    sides = [create_table(postgres, "id int, shop int, paid bool", rows.format(shop)) for shop in (7, -1)]
    done = run_command("compare", *map(json.dumps, sides), "--key", "id", "--method", "digest", "--out", tmp_path)
    for text in (" ".join(done.stdout.split()), (tmp_path / "report.html").read_text()):
        assert "digests disagreed in" in text
        assert "statistics are partial" in text
        assert "of fetched rows" in text
        assert "of all rows" not in text


def test_a_reconciliation_takes_the_method_for_all_tables_or_for_one(postgres):
    sides = [create_database(postgres)[1] for _ in range(2)]
    for url in sides:
        execute(url, "CREATE TABLE a AS SELECT 1 id; CREATE TABLE b AS SELECT 1 id")

    def list_methods(**settings):
        return [table.summary.method for table in reconcile(*sides, **settings).summary.tables]

    assert list_methods(method="digest", tables={"b": {"method": "rows"}}) == ["digest", "rows"]
    assert list_methods(tables={"b": {"method": "digest"}}) == ["rows", "digest"]


def test_a_repair_fetches_only_the_buckets_that_disagree(postgres, tmp_path, monkeypatch):
    fetched, add_unfetched = [], digest.DigestResult.add_unfetched

    def note_rows(self, plan, counts, scanned):
        fetched.append(scanned["left"].rows)
        add_unfetched(self, plan, counts, scanned)

    monkeypatch.setattr(digest.DigestResult, "add_unfetched", note_rows)
    rows = "SELECT n, to_jsonb(n), 'note' FROM generate_series(1, 2000) n"
    left, right = (create_table(postgres, "id int PRIMARY KEY, n jsonb, note text", rows) for _ in range(2))
    execute(postgres, f"UPDATE {right['table']} SET n = '0' WHERE id = 7")
    execute(postgres, f"UPDATE {right['table']} SET id = 2001 WHERE id = 9")
    job = {"left": left, "right": right, "ignore": ["note"], "method": "digest"}
    done = repair(job=job, out=tmp_path, apply=True, delete=True)
    assert (done.inserted, done.updated, done.deleted, done.remaining, done.rows) == (1, 1, 1, 0, 2001)
    assert (2 <= fetched[0] < 100, fetched[1]) == (True, 0)
    assert compare(left, right).matches
    assert repair(left, right, method="digest", out=tmp_path).remaining == 0  # no row is fetched, yet none is missed


def test_a_repair_says_why_it_read_all_the_rows(postgres, tmp_path):
    left, right = (create_table(postgres, f"id {kind} PRIMARY KEY", ["1"]) for kind in ("int", "bigint"))
    lines = repair(left, right, method="digest", out=tmp_path).describe()
    assert "Digests were not used: the column 'id' has a different type on each side" in lines


def test_a_repair_refuses_a_differing_key_that_repeats(postgres, tmp_path):
    left, right = (create_table(postgres, "id int, n int", ["1, 0", f"1, {n}"]) for n in (1, 2))
    with pytest.raises(DataError, match="not unique"):
        repair(left, right, keys=["id"], method="digest", out=tmp_path)


def test_the_summary_records_the_snapshot_that_was_read(orders):
    [(snapshot,)] = execute(orders[0]["url"], "SELECT txid_current_snapshot()::text")
    shared, own = (compare(*orders, method=method).summary.sources["left"].snapshot for method in ("digest", "rows"))
    assert re.fullmatch(r"\d+:\d+:[\d,]*", shared)
    assert re.fullmatch(r"\d+:\d+:[\d,]* or later", own)
    assert int(shared.split(":")[1]) >= int(snapshot.split(":")[1])
