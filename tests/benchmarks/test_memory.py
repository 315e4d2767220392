"""`--memory` runs each hard shape with a small limit, and checks its answer."""

import sys

from benchmarks import __main__ as command, harness


def test_a_hard_shape_is_ingested_and_compared_within_the_limit(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(harness, "FOLDER", tmp_path)
    monkeypatch.setattr(sys, "argv", ["benchmarks", "dictionary", "--memory", "--scale", "0.002", "--no-peers"])
    assert command.main() == 0
    header, _, ingest, compare = capsys.readouterr().out.splitlines()[:4]
    assert "with a limit of 256MB" in header
    assert "megadiff ingest" in ingest
    assert "megadiff compare" in compare
    assert "| 600 MB: met |" in compare
