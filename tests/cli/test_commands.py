"""The command as a user runs it."""

import json
import os
import signal
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path
from unittest.mock import Mock

import pytest

from airflow_provider_megadiff.cli import main

COMMAND = Path(sys.executable).with_name("megadiff")


@pytest.fixture
def megadiff(tmp_path, monkeypatch, capfd):
    """Runs in this process, which is many times quicker than starting one."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(main, "configure_process", lambda: None)
    monkeypatch.setattr(main.gc, "freeze", lambda: None)
    Path("a.csv").write_text("id,price,at\n1,1.00,2024-05-01T00:00:00Z\n2,2.00,2024-05-01T00:00:00Z\n")
    Path("b.jsonl").write_text('{"id": 1, "price": 1, "at": "x"}\n{"id": 2, "price": 2.01, "at": null}\n')

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["megadiff", *arguments])
        with pytest.raises(SystemExit) as stop:
            main.main()
        return stop.value.code, *capfd.readouterr()

    return run


@pytest.mark.parametrize(
    ("options", "status", "verdict"),
    [
        ([], 1, "differ"),
        (["--fields", "id"], 0, "match"),
        (["--fields", "price", "--fields", "id"], 1, "differ"),
        (["--ignore", "at", "--ignore", "price"], 0, "match"),
        (["--ignore", "at", "--rule", "{path: price, tolerance: 0.01}"], 0, "match"),
        (["--ignore", "at", "--max-differing-rows", "1"], 0, "differ"),
        (["--ignore", "at", "--max-differing-share", "0.4"], 1, "differ"),
        (["--count-only", "--memory-limit", "1GB", "--engine", "embedded"], 0, "match"),
    ],
)
def test_the_status_follows_the_verdict_and_the_limits(megadiff, options, status, verdict):
    found, out, err = megadiff("compare", "a.csv", "b.jsonl", "--key", "id", "--json", "--out", "out", *options)
    assert (found, json.loads(out)["verdict"], err) == (status, verdict, "")
    assert json.loads(out) == json.loads(Path("out/summary.json").read_text())


def test_options_add_to_a_job_file(megadiff):
    Path("jobs").mkdir()
    Path("jobs/job.yaml").write_text("left: '../{{name}}.csv'\nright: ../b.jsonl\nkeys: id\nignore: at")
    status, out, _ = megadiff("compare", "--job", "jobs/job.yaml", "--var", "name=a")
    assert (status, "price" in out) == (1, True)
    assert megadiff("compare", "--job", "jobs/job.yaml", "--var", "name=a", "--ignore", "price")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare", "a.csv"], "Name two sources"),
        (["compare", "a.csv", "missing.csv"], "no file or folder missing.csv"),
        (["compare", "a.csv", "*.parquet"], "No file matches"),
        (["compare", "a.csv", '{"type": "csv", "path": "a.csv", "seperator": ";"}'], "Did you mean 'separator'"),
        (["compare", "a.csv", "{oops"], "not valid JSON"),
        (["compare", "a.csv", "a.csv", "--key", "\x1bc"], "has no key"),
        (["compare", "a.csv", "a.csv", "--engine", "sparc"], "Did you mean 'spark'"),
        (["compare", "a.csv", "a.csv", "--out", "b.jsonl"], "Check the path"),
        (["compare", "a.csv", "a.csv", "--key", "id, Price"], "several names. Repeat the option"),
        (["compare", "a.csv", "a.csv", "--ignore", "at,price"], "several names. Repeat the option"),
        (["ingest", "job.yaml", "--input", "a.csv", "--input", "b.jsonl"], "--input is given more than once"),
        (["ingest", "job.yaml", "--var", "day=1", "--var", "day=2"], "--var day is given more than once"),
        (["compare", "--job", "missing.yaml"], "cannot read the job file"),
        (["ingest", "a.csv", "--var", "day"], "NAME=VALUE"),
        (["show", "a.csv", "--fields", "prize"], "Did you mean 'price'"),
        (["compact", "a.csv", "--out", "out"], "primary key"),
    ],
)
def test_an_error_is_one_line_and_status_two(megadiff, arguments, message):
    status, out, err = megadiff(*arguments)
    assert (status, out, err.count("\n"), "\x1b" in err) == (2, "", 1, False)
    assert message in err


@pytest.mark.parametrize("kind", [ValueError, EOFError, BrokenPipeError])
def test_a_bug_does_not_pass_for_a_difference_or_show_data(megadiff, monkeypatch, kind):
    monkeypatch.delenv("MEGADIFF_DEBUG", raising=False)
    monkeypatch.setattr("airflow_provider_megadiff.jobs.compare.scan.match_part", Mock(side_effect=kind("a secret")))
    status, _, err = megadiff("compare", "a.csv", "a.csv")
    assert (status, f"unexpected {kind.__name__}" in err, "secret" in err) == (2, True, False)


def test_an_interrupt_during_start_up_is_quiet(megadiff, monkeypatch):
    monkeypatch.setattr(main, "configure_process", Mock(side_effect=KeyboardInterrupt))
    assert megadiff("compare", "a.csv", "a.csv") == (130, "", "")


def test_version(megadiff):
    assert megadiff("--version") == (0, f"megadiff {version('airflow-provider-megadiff')}\n", "")


def test_a_job_file_may_leave_its_sources_to_the_command(megadiff, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    Path("home").mkdir()
    Path("home/rules.yaml").write_text("keys: id\nignore: [at, price]\nout: diff")
    assert megadiff("compare", "a.csv", "b.jsonl", "--job=~/rules.yaml")[0] == 0
    assert Path("home/diff/summary.json").exists()


def test_show(megadiff):
    assert megadiff("show", "b.jsonl")[1] == 'id  price  at\n--  -----  ----\n1   1      "x"\n2   2.01   NULL\n'
    assert megadiff("show", "b.jsonl", "--jsonl", "--fields", "id,at")[1] == '{"at":"x","id":1}\n{"at":null,"id":2}\n'
    _, out, err = megadiff("show", "a.csv", "--limit", "1", "--fields", "price")
    assert (out, "more rows" in err) == ('price\n------\n"1.00"\n', True)


def test_ingest_compact_and_compare_by_plain_value(megadiff):
    Path("job.yaml").write_text(
        "source: a.csv\n"
        "steps:\n"
        "  - {type: cast, columns: {id: long, price: 'decimal(5,2)', at: timestamp}}\n"
        "  - {type: tag, primary_key: id, delta: at}\n"
        "  - {type: encrypt, fields: price, keyring: {path: keys.json}}\n"
        "sink: {type: avro, path: one}\n"
    )
    assert megadiff("keygen", "keys.json")[0] == 0
    written = {"format": 1, "rows_read": 2, "rows_rejected": 0, "rows_written": 2, "path": os.path.abspath("two")}
    written |= {"skipped": {}, "rows_superseded": 0, "verified": False}
    assert megadiff("ingest", "job.yaml")[0] == 0
    assert json.loads(megadiff("ingest", "job.yaml", "--out", "two", "--json")[1]) == written
    assert json.loads(megadiff("compact", "one", "two", "--out", "two", "--json")[1]) == {**written, "rows_read": 4}
    status, _, err = megadiff("compare", "a.csv", "two")
    assert (status, "'price' is encrypted" in err) == (2, True)
    status, out, _ = megadiff("compare", "a.csv", "two", "--keyring", "keys.json", "--json")
    assert (status, json.loads(out)["keys"]) == (0, ["id"])


def test_out_may_start_at_the_home_folder(megadiff, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    steps = "[{type: cast, columns: {at: timestamp}}, {type: tag, primary_key: id, delta: at}]"
    Path("job.yaml").write_text(f"source: a.csv\nsteps: {steps}")
    for command in (["ingest", "job.yaml"], ["compact", "~/rows"]):
        assert json.loads(megadiff(*command, "--out", "~/rows", "--json")[1])["path"] == str(tmp_path / "home" / "rows")


def test_failed_validation_is_status_one(megadiff):
    Path("job.yaml").write_text("source: a.csv\nsteps: [{type: validate, min_rows: 3}]\nsink: {type: jsonl, path: out}")
    assert megadiff("ingest", "job.yaml")[0] == 1


def test_a_terminated_run_gives_no_verdict_and_leaves_no_file(tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    (rows := tmp_path / "rows.jsonl").write_text('{"id": 1, "v": {"b": [1.0], "a": 2}}\n' * 1_000_000)
    with subprocess.Popen(
        [COMMAND, "compare", rows, rows], env=os.environ | {"TMPDIR": str(temporary)}, stdout=subprocess.PIPE
    ) as run:
        while not list(temporary.glob("*/lock")) and run.poll() is None:
            time.sleep(0.01)
        time.sleep(0.1)
        run.send_signal(signal.SIGTERM)
        assert (run.stdout.read(), run.wait()) == (b"", 130)
    assert not list(temporary.iterdir())


def test_a_closed_pipe_is_no_fault(tmp_path):
    (rows := tmp_path / "rows.csv").write_text("id\n" + "1\n" * 500_000)
    with subprocess.Popen([COMMAND, "show", rows, "--jsonl"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        assert run.stdout.readline() == b'{"id":"1"}\n'
        run.stdout.close()
        assert (run.stderr.read(), run.wait()) == (b"", 0)


def test_a_match_that_nobody_reads_is_still_a_match(tmp_path):
    (rows := tmp_path / "rows.csv").write_text("id\n1\n")
    with subprocess.Popen([COMMAND, "compare", rows, rows], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        run.stdout.close()
        assert (run.stderr.read(), run.wait()) == (b"", 0)


def test_output_that_cannot_be_written_is_an_error(tmp_path):
    with open("/dev/full", "w") as full:
        done = subprocess.run([COMMAND, "keygen", tmp_path / "keys.json"], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr.count(b"\n"), b"Cannot print the result" in done.stderr) == (2, 1, True)


def test_a_terminal_without_unicode_gets_escapes(tmp_path):
    (rows := tmp_path / "rows.csv").write_text("city\nKraków\n", "utf-8")
    shown = subprocess.check_output([COMMAND, "show", rows], env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert shown.endswith(b'"Krak\\xf3w"\n')
