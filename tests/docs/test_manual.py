"""The examples in the README and in the pages on jobs and comparing, and the links of every page."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import airflow_provider_megadiff as megadiff
from airflow_provider_megadiff import CompareJob, Rule, Summary, compare
from tests.support.docs import ROOT, blocks

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    (tmp_path / "dags").symlink_to(ROOT / "dags")
    monkeypatch.chdir(tmp_path)


def test_the_readme_dag_is_the_example():
    (dag,) = blocks("README.md", "python")
    assert dag == (ROOT / "dags" / "quickstart.py").read_text()
    assert len(dag.splitlines()) <= 15


@pytest.mark.parametrize("page", ["README.md", "docs/comparing.md", "docs/jobs.md"])
def test_commands_print_what_the_page_shows(page):
    for block in blocks(page, "console"):
        command, _, shown = block.removeprefix("$ ").partition("\n")
        program, *arguments = shlex.split(command)
        done = subprocess.run([Path(sys.executable).with_name(program), *arguments], capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (int(done.stdout.startswith("DIFFER")), "")
        assert [line for line in shown.splitlines() if line not in [*done.stdout.splitlines(), "..."]] == []


@pytest.mark.parametrize("page", ["docs/jobs.md", "docs/equality.md"])
def test_jobs_run(page):
    for block in blocks(page, "yaml"):
        Path("job.yaml").write_text(block)
        summary = compare(job="job.yaml", variables={"name": "orders"}).summary
        assert (summary.verdict, summary.unused_rules) == ("match", [])


def test_python_runs():
    for block in blocks("docs/python.md", "python"):
        exec(block, {})


@pytest.mark.parametrize(("model", "page"), [(CompareJob, "comparing"), (Summary, "comparing"), (Rule, "equality")])
def test_every_setting_is_described(model, page):
    text = (ROOT / "docs" / f"{page}.md").read_text()
    assert [name for name in model.model_fields if not re.search(rf"[`\n{{]{name.rstrip('_')}[`:]", text)] == []


def test_every_public_name_is_described():
    text = (ROOT / "docs" / "python.md").read_text()
    assert [name for name in megadiff.__all__ if not re.search(rf"`{name}[`(]", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!\w+://)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
    assert page.name == "README.md" or f"]({page.name})" in (ROOT / "docs" / "README.md").read_text()
