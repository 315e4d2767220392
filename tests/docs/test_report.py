import re

import pytest

from airflow_provider_megadiff.spec import databases, files
from tests.support.cli import run_command
from tests.support.docs import ROOT, blocks


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_result_example(tmp_path):
    exec(blocks("docs/report.md", "python")[0], {})
    assert len((tmp_path / "differences.csv").read_text().splitlines()) == 4


def test_the_assertion_example_and_its_message():
    example, names = blocks("docs/report.md", "python")[1], {}
    exec(example, names)
    names["test_totals"]()
    exec(re.sub(r", rules=.*\]", "", example), names)
    with pytest.raises(AssertionError) as failure:
        names["test_totals"]()
    assert f"{failure.value}\n" == blocks("docs/report.md", "text")[0]


def test_the_explain_example():
    data = ROOT / "dags" / "data"
    run_command("compare", data / "orders.json", data / "orders_replica.jsonl", "--key", "id", "--out", "diff")
    command, *shown, _ = blocks("docs/report.md", "console")[0].splitlines()
    assert run_command(*command.split()[2:]).stdout.splitlines()[: len(shown)] == shown


def test_the_megasparkdiff_example(tmp_path):
    exec(blocks("docs/from-megasparkdiff.md", "python")[0], {})
    assert "Lime" in (tmp_path / "differences/right_only.csv").read_text()


def test_the_mapped_settings_exist():
    table = (ROOT / "docs/from-megasparkdiff.md").read_text("utf-8").split("| Option |")[1].split("\n\n")[0]
    named = {name for row in table.splitlines()[2:] for name in re.findall(r"`(\w+)`", row.split("|")[2])}
    specs = (databases.DynamoDBSource, databases.JdbcSource, files.TextSource)
    assert named - {name for spec in specs for name in spec.model_fields} == {"as"}
