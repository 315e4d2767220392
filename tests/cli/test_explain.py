import json
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from airflow_provider_megadiff import compare
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.jobs.compare.explain import explain_key
from tests.support.cli import run_command
from tests.support.docs import ROOT


@pytest.fixture
def explain(tmp_path):
    def run(left, right, *values, **settings):
        compare(pa.table(left), pa.table(right), out=tmp_path, **{"keys": "id", **settings})
        return explain_key(str(tmp_path), values).to_text()

    return run


def test_the_command_prints_a_changed_row():
    result = run_command("explain", ROOT / "tests/fixtures/format-2/difference", "--key", "1")
    assert result.stdout.splitlines() == [
        *("id = 1: changed", '  name  "Al" -> "Bo"'),
        *("Left row", "  id    1", '  name  " Al"', '  tags  ["a"]'),
        *("Right row", "  id    1", '  name  "Bo"', '  tags  ["a"]'),
    ]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("key", "start"),
    [("1", "id = 1: changed"), ("3", "id = 3: on the left only"), ("4", "id = 4: on the right"), ("2", "No differing")],
)
def test_every_saved_format_is_read(version, key, start):
    assert explain_key(str(ROOT / f"tests/fixtures/format-{version}/difference"), [key]).to_text().startswith(start)


def test_a_composite_key_with_a_nested_part(explain):
    left = {"shop": ["a,b", "a,b"], "ref": [{"n": 2**60}, {"n": 2**60 + 1}], "v": [1, 1]}
    right = {"shop": ["a,b"], "ref": [{"n": 2**60}], "v": [2]}
    for settings in ({}, {"fields": ["v"]}):
        for number, state in ((2**60, "changed"), (2**60 + 1, "on the left only")):
            text = explain(left, right, "a,b", str(number), keys=["shop", "ref.n"], **settings)
            assert text.splitlines()[0] == f'shop = "a,b", ref.n = {number}: {state}'


def test_a_key_inside_json_text(explain):
    left, right = ({"doc": [json.dumps({"id": n})]} for n in (1, 2))
    text = explain(left, right, "2", keys="doc.id", rules=[{"path": "doc", "as": "json"}])
    assert text.startswith("doc.id = 2: on the right only")


@pytest.mark.parametrize(
    ("stored", "typed"),
    [(" Ab ", "ab"), ("007", "7"), (1.5, "1.50"), (datetime(2024, 1, 2, 3, tzinfo=UTC), "2024-01-02 03:00:00")],
)
def test_another_spelling_is_found_and_called_so(stored, typed, explain):
    text = explain({"id": [stored], "v": [1]}, {"id": [stored], "v": [2]}, typed)
    assert "spelled another way" in text
    assert "1 -> 2" in text


def test_the_exact_spelling_wins(explain):
    assert "A" not in explain({"id": ["a", "A"]}, {"id": ["b"]}, "a")


def test_masked_values_stay_masked_and_text_stays_text(explain):
    left, right = ({"id": [1], "pin": [pin], "v": [f"\u202e{pin[0]}"]} for pin in ("1234", "9876"))
    text = explain(left, right, "1", rules=[{"path": "pin", "mask": True}])
    assert '"<masked>" -> "<masked>"' in text
    assert not any(secret in text for secret in ("1234", "9876", "\u202e"))


@pytest.mark.parametrize(
    ("values", "settings", "message"),
    [
        (["1", "2"], {}, "Give --key once for each"),
        (["1"], {"keys": []}, "Compare again with --key"),
        (["1"], {"count_only": True}, "without 'count_only'"),
        (["1"], {"rules": [{"path": "id", "mask": True}]}, "'id' is masked"),
    ],
)
def test_a_key_that_cannot_be_found_is_refused(values, settings, message, explain):
    with pytest.raises(JobError, match=message):
        explain({"id": [1]}, {"id": [2]}, *values, **settings)


def test_an_incomplete_folder_is_refused(explain, tmp_path):
    explain({"id": [1]}, {"id": [2]}, "1")
    next(tmp_path.glob("left_only/*.parquet")).unlink()
    with pytest.raises(JobError, match="has 0 rows, but the summary counts 1"):
        explain_key(str(tmp_path), ["1"])
    with pytest.raises(JobError, match=r"has no summary\.json"):
        explain_key(str(tmp_path / "none"), ["1"])


def test_a_rule_can_be_given_as_a_line_of_a_job(tmp_path):
    for name, cell in (("a", "x"), ("b", "X")):
        (tmp_path / f"{name}.csv").write_text(f"id,v\n1,{cell}\n")
    result = run_command(
        "compare", tmp_path / "a.csv", tmp_path / "b.csv", "--rule", "  - {path: v, ignore_case: true}"
    )
    assert result.stdout.startswith("MATCH")
