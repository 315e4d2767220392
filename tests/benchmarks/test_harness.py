"""The harness refuses wrong answers, and its results merge, print and draw."""

import re
import sys
from xml.etree import ElementTree

import pytest

from airflow_provider_megadiff import compare
from benchmarks import data, draw, harness, results
from benchmarks.harness import BenchmarkError, Contender, Measurement, Setup, measure
from benchmarks.nested import nested


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(harness, "FOLDER", tmp_path)


def contender(code, **settings):
    return Contender("tool", [sys.executable, "-S", "-c", code], {"rows": 3}, **settings)


def test_time_and_peak_memory_are_the_contenders_own():
    large = contender("held = b'x' * 10**8; print('a report'); print('{\"rows\": 3, \"seconds\": 7}')")
    first, second = measure([large, contender("print('{\"rows\": 3}')")], Setup(1), 2)
    assert first.runs == [7, 7]
    assert second.peak_bytes < 5 * 10**7 < 10**8 < first.peak_bytes


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (contender("print('{\"rows\": 4}')"), "answered {'rows': 4}, not {'rows': 3}"),
        (contender("1 / 0"), "ZeroDivisionError"),
        (contender("print('{\"rows\": 3}'); raise SystemExit(2)"), "status 2"),
        (contender("print('{\"rows\": 3}')", verify=lambda: False), "wrote the wrong rows"),
    ],
)
def test_a_wrong_answer_gives_no_time(wrong, message):
    with pytest.raises(BenchmarkError, match=message):
        measure([wrong], Setup(1), 1)


def test_the_planted_differences_are_the_ones_found():
    for pair, changed, missing in [
        (data.flat_pair(Setup(0.001)), 5, 1),
        (data.document_pair(Setup(1), "n", 2000), 2, 0),
    ]:
        summary = compare(pair.left, pair.right, keys=["id"]).summary
        assert (summary.changed, summary.left_only) == (pair.changed, pair.missing) == (changed, missing)


def test_results_merge_and_say_which_targets_are_missed(tmp_path):
    file = tmp_path / "results.json"
    measured = [Measurement("megadiff", 2, 10**9, [2]), Measurement("a <b>", 5, 10**9, [5], target=3)]
    for name in ("kept", "failed"):
        results.save(file, "speed", name, results.entry(nested, 1, measured))
    results.save(file, "speed", "failed", None)
    results.save(file, "memory", "kept", results.entry(nested, 1, measured))
    saved = results.load(file)
    assert list(saved["speed"]) == ["kept"]
    assert "3x: **missed**" in results.tables(saved)
    assert re.search(r"\| 2\.5x .* \| 15x: met, 1\.3 GB: met", results.tables(saved))
    assert not re.search("Target|: met|missed", results.tables(saved, with_targets=False))
    assert "a <b>" in ElementTree.fromstring(draw.chart(saved["speed"])).itertext()
