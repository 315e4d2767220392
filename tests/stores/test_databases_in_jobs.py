"""Each store as a source of whole jobs, from Python and from the command line."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from airflow_provider_megadiff import compare, ingest
from airflow_provider_megadiff.errors import TransientError
from airflow_provider_megadiff.stores.sql.postgres import server
from tests.support.dynamodb import create_table, write_export
from tests.support.faults import dropping_relay, refusal, scripted_dynamodb
from tests.support.ingest import rows_of
from tests.support.jdbc import database, execute_jdbc
from tests.support.postgres import PASSWORD, execute
from tests.support.reading import WITH_SERVERS

pytestmark = WITH_SERVERS

BIG = 9007199254740993
TIMES = ["2024-03-09T23:59:59.999999Z", "2024-03-10T00:00:00Z", "2024-03-10T23:30:00Z", "2024-03-11T00:00:00Z"]
ROWS = [
    {"id": BIG + n, "note": note, "at": at}
    for n, (note, at) in enumerate(zip([None, "", "None", "é"], TIMES, strict=True))
]
STORES = ["dynamodb", "dynamodb_export", "postgres", "jdbc"]


def fill(run, table, rows):
    run(f'CREATE TABLE {table} ("id" BIGINT, "note" VARCHAR(9), "at" TIMESTAMP WITH TIME ZONE)')
    for row in rows:
        cells = ", ".join("NULL" if cell is None else f"'{cell}'" for cell in row.values())
        run(f"INSERT INTO {table} VALUES ({cells})")


@pytest.fixture(scope="module")
def stores(moto, postgres, tmp_path_factory):
    """The same rows in each store. In DynamoDB one time has another offset, and so another day."""
    items = [
        {"id": {"N": str(row["id"])}, "at": {"S": row["at"]}}
        | ({"note": {"S": row["note"]}} if row["note"] is not None else {})
        for row in ROWS
    ]
    items[2]["at"] = {"S": "2024-03-11T01:30:00+02:00"}
    h2 = database("h2", tmp_path_factory.mktemp("h2"))
    fill(partial(execute, postgres), "notes", ROWS)
    fill(partial(execute_jdbc, h2), "notes", ROWS)
    return {
        "dynamodb": create_table(moto, "notes", items),
        "dynamodb_export": write_export(tmp_path_factory.mktemp("export"), [items]),
        "postgres": {"type": "postgres", "url": postgres, "table": "notes"},
        "jdbc": h2 | {"table": "notes"},
    }


@pytest.mark.parametrize("sink", ["avro", "parquet"])
@pytest.mark.parametrize("store", STORES)
def test_what_is_ingested_matches_its_store(stores, tmp_path, store, sink):
    dataset = ingest(source=stores[store], sink={"type": sink, "path": tmp_path}).dataset
    assert sorted((row["id"], row["note"]) for row in rows_of(dataset)) == [(row["id"], row["note"]) for row in ROWS]
    assert compare(dataset, stores[store], keys=["id"]).summary.equal == 4


@pytest.mark.parametrize("store", STORES)
def test_a_window_means_the_same_in_every_store(stores, store):
    window = {"window": {"field": "at", "start": "2024-03-10", "end": "2024-03-11"}}
    summary = compare(stores[store] | window, stores["postgres"], keys=["id"]).summary
    assert (summary.left_rows, summary.equal) == (2, 2)
    with compare(stores[store] | window, stores["postgres"] | window) as result:
        assert (result.matches, result.summary.equal) == (True, 2)


@pytest.mark.parametrize("sink", ["avro", "parquet", "jsonl"])
def test_sets_and_late_attributes_survive_ingestion(moto, name, tmp_path, sink):
    items = [{"id": n, "ss": {"b", "a"}, "ns": {10, 9, BIG}, "bs": {b"\xff", b"\0"}, "m": {"a": 1}} for n in range(3)]
    items += [{"id": 3, "m": {"a": "one", "b": [{"SS": ["y", "x"]}]}, "last": True}]
    table = create_table(moto, name, items) | {"segments": 9}
    dataset = ingest(source=table, sink={"type": sink, "path": tmp_path}).dataset
    summary = compare(table, dataset, keys=["id"]).summary
    assert (summary.verdict, summary.equal) == ("match", 4)
    assert [row["m"] for row in rows_of(dataset) if row["last"]] == [{"a": "one", "b": [["x", "y"]]}]


def test_a_set_matches_an_array_in_any_order(moto, postgres, name):
    table = create_table(moto, name, [{"id": 1, "tags": {"a", "b"}, "list": ["a", "b"]}])
    query = "SELECT 1 id, '{b,a}'::text[] tags, '{b,a}'::text[] list"
    summary = compare(table, {"type": "postgres", "url": postgres, "query": query}, keys=["id"]).summary
    assert [path.path for path in summary.paths] == ["list[*]"]


@pytest.mark.parametrize(
    ("left", "right", "counts"),
    [
        ("(2, NULL::int), (2, NULL), (3, NULL)", "(2, NULL::int), (3, NULL)", (2, 0, 1, 0)),
        ("('A'::varchar, 1), ('A ', 2), ('ORDER#1', 3)", "('A ', 2), ('A', 1), ('ORDER#1', 3)", (3, 0, 0, 0)),
        ("('A '::char(2), 1)", "('A', 1)", (1, 0, 0, 0)),
        ("(1, 'NaN'::numeric(5))", "(1, NULL::numeric(5))", (0, 1, 0, 0)),
        ("(1, 9007199254740993)", "(1, 9007199254740992::float8)", (0, 1, 0, 0)),
        ("(1, 1234567890123456.01), (2, 1.1)", "(1, 1234567890123456.02), (2, 1.2)", (0, 2, 0, 0)),
        ("(1, '2024-01-01 00:00:00.123456'::timestamp)", "(1, '2024-01-01 00:00:00.123'::timestamp(3))", (0, 1, 0, 0)),
        ("(1, '2024-03-10 02:30'::timestamp)", "(1, '2024-03-10 02:30Z'::timestamptz)", (1, 0, 0, 0)),
        ("(1, '1 month'::interval)", "(1, '30 days'::interval)", (0, 1, 0, 0)),
        ("(1, '{1,2}'::int[])", "(1, '{{1},{2}}'::int[])", (0, 1, 0, 0)),
        ("(1, 1)", "(1, 1) LIMIT 0", (0, 0, 1, 0)),
    ],
)
def test_values_that_other_tools_confuse(postgres, left, right, counts):
    sides = [{"type": "postgres", "url": postgres, "query": f"VALUES {values}"} for values in (left, right)]
    summary = compare(*sides, keys=["column1"]).summary
    assert (summary.equal, summary.changed, summary.left_only, summary.right_only) == counts


def assert_nothing_comes_of(source, other, folder):
    with pytest.raises(TransientError):
        compare(source, other, keys=["id"], out=folder / "diff")
    with pytest.raises(TransientError):
        ingest(source=source, sink={"type": "parquet", "path": folder / "dataset"})
    assert [path for path in folder.rglob("*") if path.is_file()] == []


def test_a_partial_scan_gives_no_verdict_and_no_commit(stores, tmp_path):
    def answer(request):
        page = {"Items": [{"id": {"N": "1"}}], "LastEvaluatedKey": {"id": {"N": "1"}}}
        return refusal("InternalServerError", 500) if "ExclusiveStartKey" in request else page

    with scripted_dynamodb(answer) as failing:
        assert_nothing_comes_of(failing.source, stores["postgres"], tmp_path)


def test_a_partial_query_gives_no_verdict_and_no_commit(stores, postgres, tmp_path, monkeypatch):
    monkeypatch.setattr(server, "BATCH_BYTES", 50_000)
    with dropping_relay(urlsplit(postgres).port, after=600_000, times=99) as relay:
        url = postgres.replace(f":{relay.target}/", f":{relay.port}/")
        source = {"type": "postgres", "url": url, "query": "SELECT generate_series(1, 99999) id"}
        assert_nothing_comes_of(source, stores["postgres"], tmp_path)


def megadiff(*arguments, **environment):
    command = [Path(sys.executable).with_name("megadiff"), *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(("left", "right"), [("dynamodb", "postgres"), ("dynamodb_export", "jdbc")])
def test_comparing_from_the_command_line(stores, left, right):
    done = megadiff(
        "compare", json.dumps(stores[left]), json.dumps(stores[right]), "--key=id", "--json", TZ="Asia/Tokyo"
    )
    assert (done.returncode, json.loads(done.stdout)["equal"]) == (0, 4), done.stderr


@pytest.mark.parametrize("store", STORES)
def test_ingesting_from_the_command_line(stores, tmp_path, store):
    (tmp_path / "job.json").write_text(json.dumps({"source": stores[store], "sink": {"type": "jsonl", "path": "out"}}))
    done = megadiff("ingest", tmp_path / "job.json", "--json")
    assert (done.returncode, json.loads(done.stdout)["rows_written"]) == (0, 4), done.stderr


def test_connections_from_the_command_line(stores, moto, postgres, tmp_path):
    aws = {
        "conn_type": "aws",
        "login": "a",
        "password": "b",
        "extra": {"endpoint_url": moto, "region_name": "us-east-1"},
    }
    sides = [json.dumps({"type": kind, "conn_id": kind, "table": "notes"}) for kind in ("dynamodb", "postgres")]
    connections = {"AIRFLOW_CONN_DYNAMODB": json.dumps(aws), "AIRFLOW_CONN_POSTGRES": postgres}
    done = megadiff("compare", *sides, "--key=id", "--out", tmp_path / "out", AIRFLOW_HOME=str(tmp_path), **connections)
    assert done.returncode == 0, done.stderr
    assert PASSWORD not in done.stdout + done.stderr + (tmp_path / "out/report.html").read_text()
