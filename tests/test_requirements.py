"""The versions that pyproject.toml allows: the floors are those that are tested, and Airflow's constraints fit."""

import re
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.support.conformance import conformance_file
from tests.support.docs import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = {name: lines for name, lines in PROJECT["optional-dependencies"].items() if name != "dev"}
REQUIREMENTS = [
    Requirement(line)
    for lines in (PROJECT["dependencies"], *EXTRAS.values())
    for line in lines
    if not line.startswith(PROJECT["name"])
]
SOURCES = sorted((ROOT / "airflow_provider_megadiff").rglob("*.py"))


def read_pins(file):
    found = re.findall(r"^([\w.-]+)==([^\s;]+)", file.read_text(), re.MULTILINE)
    return {canonicalize_name(name): Version(version) for name, version in found}


def find_refused(pins):
    """List the requirements that a pinned version does not meet."""
    pinned = ((requirement, pins.get(canonicalize_name(requirement.name))) for requirement in REQUIREMENTS)
    return [f"{wanted} refuses {version}" for wanted, version in pinned if version and version not in wanted.specifier]


@pytest.mark.parametrize("requirement", REQUIREMENTS, ids=str)
def test_the_floor_is_the_version_that_is_tested(requirement):
    floors = [Version(clause.version) for clause in requirement.specifier if clause.operator == ">="]
    pins = read_pins(ROOT / "constraints-floors.txt")
    assert floors == [pins.get(canonicalize_name(requirement.name))], "Give it a floor, and run `make pins`."


@pytest.mark.parametrize("airflow", ["3.2.1", "3.3.1"])
def test_airflows_constraints_meet_the_requirements(airflow):
    pins = read_pins(conformance_file(f"airflow-constraints/{airflow}.txt"))
    assert "pyarrow" in pins
    assert find_refused(pins | {"apache-airflow": Version(airflow)}) == []


def test_messages_name_only_extras_that_exist():
    naming = re.compile(r'(?:missing_extra\(\s*|^    extra = )"([^"]+)"', re.MULTILINE)
    named = {extra for file in SOURCES for extra in naming.findall(file.read_text())}
    assert named == set(EXTRAS)


def test_nothing_tells_users_to_install_by_the_bare_name():
    """The name is not ours on PyPI, so it must come with a URL."""
    bare = re.compile(rf"install\W+{PROJECT['name']}(?:\[[^]]*\])?+(?! @ )", re.IGNORECASE)
    files = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "Dockerfile", *ROOT.glob("docs/*.md"), *SOURCES]
    assert [file.name for file in files if bare.search(file.read_text())] == []
