"""A run that fails, however early, leaves no earlier verdict."""

import pytest
from typer.testing import CliRunner

from airflow_provider_megadiff import MegadiffError, compare
from airflow_provider_megadiff.cli.commands import app

SOURCES = "left: ../a.csv\nright: ../a.csv\n"


@pytest.fixture(autouse=True)
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("id\n1\n")
    (tmp_path / "jobs").mkdir()
    assert compare("a.csv", "a.csv", out="out").matches
    return tmp_path / "out"


def verdict_files(out):
    return {path.name for path in out.iterdir() if path.is_file()}


@pytest.mark.parametrize(
    "settings",
    [{"kyes": "id"}, {"rules": [{"path": "id"}]}, {"temp_folder": "a.csv/x"}, {"job": "gone.yaml"}, {"right": 5}],
)
def test_from_python(out, settings):
    with pytest.raises(MegadiffError):
        compare(**{"left": "a.csv", "right": "a.csv", "out": out} | settings)
    assert verdict_files(out) == set()


@pytest.mark.parametrize(
    "options", ["--kye id", "--max-differing-rows few", "--rule {", "--var x", "--timezone Mars", "--key", "extra"]
)
def test_from_the_command_line(out, options):
    assert CliRunner().invoke(app, ["compare", "a.csv", "a.csv", "--out=out", *options.split()]).exit_code == 2
    assert verdict_files(out) == set()


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("job.yaml", f"{SOURCES}out: ../out\nkyes: id".encode(), []),
        ("job.yaml", f"{SOURCES}out: ../out".encode(), ["--kye"]),
        ("job.yaml", f"{SOURCES}keys: [id\nout: ../out # results".encode(), []),
        ("job.yaml", f"{SOURCES}out: '../{{{{name}}}}'\nkeys: '{{{{unset}}}}'".encode(), ["--var", "name=out"]),
        ("job.yaml", f"{SOURCES}out: ../out\n# café".encode("latin-1"), []),
        ("job.yaml", f"{SOURCES}out: ../out".encode("utf-16"), []),
        ("job.json", b'{"left": "../a.csv" "out":"../out",}', []),
    ],
)
def test_from_a_job_file(out, name, content, options):
    (out.parent / "jobs" / name).write_bytes(content)
    assert CliRunner().invoke(app, ["compare", "--job", f"jobs/{name}", *options]).exit_code == 2
    assert verdict_files(out) == set()


def test_help_another_out_and_a_sources_own_files_are_spared(out):
    assert CliRunner().invoke(app, ["compare", "--out", "out", "--help"]).exit_code == 0
    with pytest.raises(MegadiffError, match="kyes"):
        compare(job={"out": "out", "kyes": "id"}, out="elsewhere")
    with pytest.raises(MegadiffError, match="among the files"):
        compare("out/summary.json", "a.csv", out="out")
    assert verdict_files(out) == {"summary.json", "report.html"}
