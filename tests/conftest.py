"""Settings that every test runs under: fake AWS credentials, no metadata lookup, and seeded property tests."""

import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import tests.support.airflow  # noqa: F401 - Airflow reads its settings once, when a test first imports it

pytest_plugins = [
    f"tests.support.fixtures.{name}"
    for name in (
        "airflow",
        "comparisons",
        "databases",
        "datasets",
        "files",
        "ingest",
        "loading",
        "markers",
        "report",
        "spark",
    )
]

for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
)
if (java := Path(sys.prefix, "servers/lib/jvm")).exists():  # from conda-forge, by scripts/install-servers.sh
    os.environ.setdefault("JAVA_HOME", str(java))

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _forget_written_modules(tmp_path_factory):
    """A module that a test wrote and imported must not stand in for another test's module of the same name."""
    before = set(sys.modules)
    yield
    for name in sys.modules.keys() - before:
        origin = getattr(getattr(sys.modules[name], "__spec__", None), "origin", None)
        if origin and Path(origin).is_relative_to(tmp_path_factory.getbasetemp()):
            del sys.modules[name]


@pytest.fixture(scope="session", autouse=True)
def _keep_javas_signal_handler():
    """Keep Airflow from taking over SIGSEGV when it parses a DAG file, which makes a running JVM hang."""
    install = signal.signal

    def install_others(number, handler):
        return signal.SIG_DFL if number == signal.SIGSEGV else install(number, handler)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(signal, "signal", install_others)
        yield
