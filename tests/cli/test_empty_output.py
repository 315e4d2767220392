"""The commands that write refuse to empty a dataset, unless they are told to."""

import pytest

from tests.support.cli import run_command
from tests.support.dil import TO_AVRO, write_pull
from tests.support.ingest import rows_of


@pytest.mark.parametrize("command", ["ingest", "pull", "compact"])
def test_allow_empty(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "full.json").write_text('[{"id": 1}]')
    (tmp_path / "empty.json").write_text("[]")
    (tmp_path / "job.yaml").write_text("steps: [{type: tag, primary_key: [id]}]")
    job = write_pull(tmp_path, {"converter.classes": TO_AVRO}) if command == "pull" else "job.yaml"
    assert run_command("ingest", job, "--input", "full.json", "--out", "out").returncode == 0
    emptying = ["ingest", job, "--input", "empty.json", "--out"]
    if command == "compact":
        assert run_command(*emptying, "quiet").returncode == 0
        emptying = ["compact", "quiet", "--replace", "--out"]
    refused = run_command(*emptying, "out")
    assert (refused.returncode, len(rows_of(tmp_path / "out"))) == (2, 1)
    assert "--allow-empty" in refused.stderr
    assert run_command(*emptying, "out", "--allow-empty").returncode == 0
    assert rows_of(tmp_path / "out") == []
