"""Run dags/demo.py through Airflow on SQLite, and print what it found. It needs no server, Java or credentials."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from environment import ROOT, airflow_command, airflow_environment, display_path

from airflow_provider_megadiff.crypto.keyring import keygen
from airflow_provider_megadiff.report.terminal import summary_text
from airflow_provider_megadiff.spec.summary import Summary

COMPARISONS = {
    "orders": ("The encrypted Avro orders against their JSON source", "match"),
    "customers": ("The encrypted Avro customers against their CSV source", "match"),
    "replica": ("The same orders against a replica that has drifted", "differ"),
}


def run_dag(folder: Path) -> None:
    """Set up Airflow in `folder`, and run the demo DAG."""
    keyring, log = folder / "keyring.json", folder / "airflow.log"
    keygen(keyring)
    environment = airflow_environment(folder / "airflow") | {
        "AIRFLOW_CONN_KEYRING": json.dumps({"conn_type": "megadiff_keyring", "password": keyring.read_text()}),
        "AIRFLOW_VAR_DEMO_FOLDER": os.fspath(folder),
    }
    steps = {"Setting up Airflow on SQLite": ("db", "migrate"), "Running dags/demo.py": ("dags", "test", "demo")}
    with log.open("w") as output:
        for title, arguments in steps.items():
            print(f"{title} ...", flush=True)
            if subprocess.call(airflow_command(*arguments), env=environment, stdout=output, stderr=output):
                sys.exit(f"That failed. Airflow's log is in {display_path(log)}.")


def main() -> None:
    """Run the DAG, print each summary, and fail if a verdict is not the expected one."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=ROOT / ".demo", help="where everything is written")
    folder = parser.parse_args().folder.resolve()
    run_dag(folder)
    for name, (title, expected) in COMPARISONS.items():
        out = folder / "reports" / name
        summary = Summary.model_validate_json((out / "summary.json").read_bytes())
        print(f"\n== {title}\n{summary_text(summary)}\nReport: {display_path(out / 'report.html')}")
        if summary.verdict != expected:
            sys.exit(f"The verdict should have been {expected!r}.")
    print(f"\nThe Avro datasets are {display_path(folder / 'orders')} and {display_path(folder / 'customers')}.")


if __name__ == "__main__":
    main()
