"""The examples in docs/files.md."""

import gzip
import shlex

import yaml

from airflow_provider_megadiff.spec.files import CsvSource, JsonSource, ParquetSource, TextSource
from airflow_provider_megadiff.spec.registry import parse_source
from tests.support.cli import run_command
from tests.support.docs import ROOT, blocks
from tests.support.files import read

PAGE = "docs/files.md"


def test_the_examples(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("page.json", *blocks(PAGE, "json"))
    write("report.csv", *blocks(PAGE, "csv"))
    write("orders.csv", "id,total\n1,9.5\n2,12\n")
    write("exports/a.jsonl.gz", gzip.compress(b'{"id": 2, "total": 12}\n{"id": 1, "total": 9.5}\n'))
    page, report, lake = map(yaml.safe_load, blocks(PAGE, "yaml"))
    assert read(**page) == [
        {"id": "1", "total": "9.5", "shop": '"north"'},
        {"id": "2", "total": "12", "shop": '"north"'},
    ]
    assert read(**report) == [{"id": "1", "total": "9.50"}, {"id": "2", "total": "12", "note": ""}]
    assert parse_source(lake).conn_id == "aws_default"
    for program, *arguments in map(shlex.split, blocks(PAGE, "console")[0].splitlines()):
        assert (program, run_command(*arguments).returncode) == ("megadiff", 0)


def test_every_setting_is_documented():
    text = (ROOT / PAGE).read_text("utf-8")
    names = {name for source in (CsvSource, JsonSource, ParquetSource, TextSource) for name in source.model_fields}
    assert {name for name in names if f"`{name}" not in text} == {"path"}
