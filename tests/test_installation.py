"""The package as users get it: in a clean environment outside the checkout, with no extras."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from scripts.environment import airflow_environment
from tests.support.docs import ROOT, blocks

pytestmark = [pytest.mark.xdist_group("installation"), pytest.mark.slow]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def uv(*arguments):
    return run(sys.executable, "-m", "uv", "--quiet", *arguments)


def wheel(folder):
    uv("build", "--wheel", "--out-dir", folder, ROOT)
    (built,) = folder.glob("*.whl")
    names = zipfile.ZipFile(built).namelist()
    assert "airflow_provider_megadiff/py.typed" in names
    assert all(name.startswith("airflow_provider_megadiff") for name in names)
    return built


def git_url(folder):
    """Of the files as they are now, committed or not."""
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    shutil.copytree(ROOT / "airflow_provider_megadiff", folder / "airflow_provider_megadiff")
    git = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "All"]):
        run(*git, *arguments)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_the_readme_dag_and_the_command_run(tmp_path, package):
    (source := tmp_path / "source").mkdir()
    programs, dags = tmp_path / "venv" / "bin", tmp_path / "dags"
    uv("venv", "--python", sys.executable, programs.parent)
    uv("pip", "install", "--python", programs / "python", "--constraints", ROOT / "constraints.txt", package(source))
    shutil.copytree(ROOT / "dags" / "data", dags / "data")
    (dags / "quickstart.py").write_text(blocks("README.md", "python")[0])
    environment = airflow_environment(tmp_path / "airflow") | {
        "AIRFLOW__CORE__DAGS_FOLDER": str(dags),
        "PATH": f"{programs}{os.pathsep}{os.defpath}",
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPATH": "",
    }
    outside = {"cwd": tmp_path, "env": environment}

    run(programs / "airflow", "db", "migrate", **outside)
    run(programs / "airflow", "dags", "test", "quickstart", **outside)
    (summary,) = (tmp_path / "airflow").rglob("summary.json")
    assert json.loads(summary.read_text())["verdict"] == "match"

    orders = dags / "data" / "orders.json"
    assert "MATCH" in run(programs / "megadiff", "compare", orders, orders, "--out", "out", **outside)
    assert (tmp_path / "out" / "report.html").exists()
    spark = subprocess.run(
        [programs / "megadiff", "compare", orders, orders, "--engine", "spark"],
        capture_output=True,
        text=True,
        **outside,
    )
    assert (spark.returncode, "airflow-provider-megadiff[spark]" in spark.stderr) == (2, True)
