import io
import logging
import re
import shlex
import sys
import time

import pyarrow as pa
import pytest
import yaml

from airflow_provider_megadiff.jobs.compare.run import compare
from airflow_provider_megadiff.report import story
from airflow_provider_megadiff.report.progress import LogMonitor, watch
from airflow_provider_megadiff.report.terminal import detailed_text, print_summary, summary_text


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def printed(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "80")

    def run(result, stream):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", stream)
            print_summary(result.summary, result.evidence, "out/report.html")
        stream.seek(0)
        return stream.read()

    return run


def test_the_text_for_logs_holds_no_data_value(documents):
    left = [{"id": "secret-1", "v": "secret-2 ", "m": {"secret-3": 1}}, {"id": "secret-4"}]
    result = documents(left, [{"id": "secret-1", "v": "secret-2", "m": {"secret-3": 2}}], keys="id")
    assert "2 of 2 rows differ" in summary_text(result.summary)
    assert "secret" not in summary_text(result.summary) + repr(result)
    assert "secret-4" in detailed_text(result.summary, result.evidence)


def test_a_wide_difference_fits_one_screen(printed):
    left, right = (pa.table({"id": [1], **{f"c{n}": [char * 500] for n in range(150)}}) for char in "ab")
    text = printed(compare(left, right, keys="id"), Terminal())
    lines = re.sub(r"\x1b\[[0-9;]*m", "", text).splitlines()
    assert "\x1b[" in text
    assert len(lines) <= 32
    assert max(map(len, lines)) <= 80
    assert sum(line.startswith("c") for line in lines) + int(re.search(r"and (\d+) more paths", text)[1]) == 150


def test_data_cannot_steer_the_terminal(documents, printed):
    name = "\x1b[2J\n"
    result = documents([{"id": 1, name: "a\u202e\x9b[red]"}], [{"id": 1, name: "b"}, {"id": 2}], keys="id")
    text = printed(result, io.StringIO())
    assert "a<U+202E><U+009B>[red]" in text
    assert all(line.isprintable() for line in text.split("\n"))


def test_a_printed_rule_names_a_column_with_invisible_characters(documents, printed):
    sides = [[{"id": 1, "cafe\u0301\u3164": value}] for value in ("a ", "a")]
    (rule,) = shlex.split(re.search("--rule (.*)", printed(documents(*sides, keys="id"), io.StringIO()))[1])
    assert documents(*sides, keys="id", rules=[yaml.safe_load(rule)]).matches


def test_no_colour_is_respected(documents, printed, monkeypatch):
    result = documents([{"id": 1, "v": "a"}], [{"id": 1, "v": "b"}], keys="id")
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in printed(result, Terminal())


@pytest.mark.parametrize(
    ("left", "right", "settings", "expected"),
    [
        ({"a": [1, 2]}, {"a": [2, 1]}, {}, "MATCH: All 2 rows are equal"),
        ({"a": [1], "b": [1]}, {"a": [1]}, {}, "No row differs, but 1 column is on one side only"),
        ({"a": [1, 2, 3]}, {"b": [1]}, {"count_only": True}, "The left side has 2 more rows"),
        ({"a": [1]}, {"a": [2]}, {"count_only": True}, "Only the row counts were compared"),
        ({"a": [1]}, {"a": [2]}, {}, "Give a key"),
        ({"a": [1, 1]}, {"a": [1, 1]}, {"keys": "a"}, "Keys repeat in 1 row on the left and 1 row on the right"),
        ({"a": [1]}, {"a": [2]}, {"max_differing_rows": 2}, "Passed: the job allows at most 2 differing rows."),
        ({"a": [1]}, {"a": [2]}, {"max_differing_share": 0.015}, "Failed: the job allows at most 1.5% of the rows."),
        ({"a": [1]}, {"a": ["1"]}, {"keys": "a"}, "No key is on both sides."),
        ({"a": [1]}, {"a": [1.0]}, {}, "Types differ: a ("),
    ],
)
def test_the_story(left, right, settings, expected):
    assert expected in summary_text(compare(pa.table(left), pa.table(right), **settings).summary)


def test_a_share_never_rounds_to_none_or_all():
    shares = [story.format_percent(part, 10**6) for part in (0, 1, 125_000, 10**6 - 1, 10**6)]
    assert shares == ["0%", "<0.01%", "12.5%", ">99.99%", "100%"]


def test_progress_in_a_log(caplog):
    caplog.set_level(logging.INFO)
    monitor = LogMonitor(logging.getLogger("progress"), every=0)
    monitor.begin("Reading a", 4000)
    monitor.advance(1000)
    assert caplog.messages[0] == "Reading a"
    assert caplog.messages[1].startswith("Reading a: 1,000 of 4,000 rows (25%)")


@pytest.mark.parametrize(("stream", "is_bar"), [(io.StringIO, False), (Terminal, True)])
def test_progress_is_a_bar_only_on_a_terminal(stream, is_bar, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", errors := stream())
    with watch(every=0.01) as monitor:
        monitor.begin("Reading [a]", 10)
        monitor.advance(5)
        deadline = time.monotonic() + 30
        while "5 of 10 rows" not in errors.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
    assert re.search(r"Reading \[a\].*5 of 10 rows", errors.getvalue())
    assert ("\x1b[" in errors.getvalue()) == is_bar
