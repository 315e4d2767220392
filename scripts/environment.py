"""Settings for an Airflow that belongs to this checkout, and shares nothing with another on the machine."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def airflow_environment(home: Path) -> dict[str, str]:
    """Return the environment variables for that Airflow: no inherited AWS credentials, and no telemetry."""
    excluded = ("AIRFLOW", "AWS_", "OPENLINEAGE", "OTEL_")
    return {name: value for name, value in os.environ.items() if not name.startswith(excluded)} | {
        "AIRFLOW_HOME": os.fspath(home),
        "AIRFLOW__CORE__DAGS_FOLDER": os.fspath(ROOT / "dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__HOSTNAME_CALLABLE": "socket.gethostname",  # the default asks DNS
        "AIRFLOW__OPENLINEAGE__DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def loopback() -> str:
    """Return the loopback address, for Airflow's `hostname_callable`."""
    return "127.0.0.1"


def airflow_command(*arguments: str) -> list[str]:
    """Return the command line that runs `airflow` with this Python."""
    return [sys.executable, "-m", "airflow", *arguments]


def display_path(path: Path) -> Path:
    """Return the path relative to the working folder, if it is inside it."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
