"""A summary says what its verdict covers, and holds no secret and no data value."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from importlib.metadata import version
from urllib.parse import urlsplit

import pyarrow as pa
from deltalake import write_deltalake

from airflow_provider_megadiff import compare, ingest
from airflow_provider_megadiff.report.terminal import summary_text
from tests.support.dynamodb import create_table


def test_a_match_says_what_it_ignored_and_when_it_ran():
    before = datetime.now(UTC)
    result = compare(
        pa.table({"id": [1, 2], "amount": [1, 2]}), pa.table({"id": [1, 2], "amount": [3, 4]}), ignore="amount"
    )
    summary = result.summary
    assert summary_text(summary).startswith("MATCH: All 2 rows are equal, ignoring amount\n")
    assert (summary.version, summary.method) == (version("airflow-provider-megadiff"), "rows")
    assert before <= summary.started_at <= summary.finished_at <= datetime.now(UTC)
    assert summary.job["ignore"] == ["amount"]
    assert "not compared" in result.to_html()


def test_each_rule_counts_the_values_that_it_changed_or_tolerated():
    left = {"id": [1, 2], "name": [" Ann", "bob"], "n": [1.0, 2.0], "tags": [[2, 1], [1, 2]], "same": ["a", "b"]}
    right = {"id": [1, 2], "name": ["ann", "bob "], "n": [1.01, 2.0], "tags": [[1, 2], [1, 2]], "same": ["a", "b"]}
    rules = [
        {"path": "*", "trim": True},
        {"path": "name", "ignore_case": True},
        {"path": "n", "tolerance": "0.1"},
        {"path": "tags", "unordered": True},
        {"path": "same", "trim": True},
    ]
    summary = compare(pa.table(left), pa.table(right), keys="id", rules=rules).summary
    assert [(effect.changed, effect.tolerated) for effect in summary.rule_effects] == [
        ({"trim": 2}, 0),
        ({"ignore_case": 1}, 0),
        ({}, 1),
        ({"unordered": 1}, 0),
        ({}, 0),
    ]
    assert "are equal, after rules made 4 changes, with 1 value within a tolerance" in summary_text(summary)


def test_files_and_datasets_say_what_was_read(tmp_path):
    (tmp_path / "in").mkdir()
    for number in (1, 2):
        (tmp_path / "in" / f"{number}.csv").write_text(f"id\n{number}\n")
    ingest(source=tmp_path / "in", sink={"type": "parquet", "path": tmp_path / "set"})
    sources = compare(tmp_path / "in", tmp_path / "set").summary.sources
    assert (sources["left"].files, sources["left"].bytes) == (2, 10)
    assert sources["right"].bytes == sum(part.stat().st_size for part in (tmp_path / "set").glob("*.parquet"))
    assert sources["right"].version


def test_no_literal_or_variable_reaches_the_summary_or_the_report(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript("create table t (id integer, name text); insert into t values (1, 'a')")
    side = {
        "type": "sql",
        "url": f"sqlite:///{tmp_path}/shop.db",
        "query": "select id from t /* s3cret */ where name <> '{{who}}' and id <> 533753375337",
        "steps": [{"type": "derive", "fields": [{"name": "tag", "value": "{{who}}"}]}],
    }
    (tmp_path / "job.json").write_text(json.dumps({"left": side, "right": side}))
    result = compare(job=tmp_path / "job.json", variables={"who": "s3cret"})
    assert result.summary.job["left"]["query"] == "select id from t ? where name <> ? and id <> ?"
    assert result.summary.sources["left"].database == str(tmp_path / "shop.db")
    shown = result.summary.model_dump_json() + result.to_html() + summary_text(result.summary)
    assert "s3cret" not in shown
    assert "533753375337" not in shown


def test_servers_give_their_address_and_no_login(postgres, moto, name):
    left = {"type": "postgres", "url": postgres, "query": "select 1 as id where $x$s3cret$x$ <> E'\\'s3cret'"}
    condition = {"expression": "#v <> :v", "names": {"#v": "id"}, "values": {":v": "s3cret"}}
    result = compare(left, create_table(moto, f"coverage_{name}", [{"id": 1}]) | {"filter": condition})
    origins = result.summary.sources.values()
    assert [origin.model_dump(exclude_none=True, exclude={"snapshot"}) for origin in origins] == [
        {"host": "127.0.0.1", "port": urlsplit(postgres).port, "database": "postgres"},
        {"host": "127.0.0.1", "port": urlsplit(moto).port, "region": "us-east-1"},
    ]
    assert result.summary.job["right"]["filter"] == condition | {"values": {":v": "?"}}
    assert "s3cret" not in result.summary.model_dump_json() + result.to_html()


def test_a_delta_table_gives_the_version_that_was_read(tmp_path):
    for _ in range(2):
        write_deltalake(tmp_path, pa.table({"id": [1]}), mode="append")
    origin = compare({"type": "delta", "path": tmp_path, "version": 0}, pa.table({"id": [1]})).summary.sources["left"]
    assert (origin.version, origin.files) == ("0", 1)
