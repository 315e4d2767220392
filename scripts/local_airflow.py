"""Run Airflow, PostgreSQL and a local S3 and DynamoDB on loopback, with the example DAGs, until Ctrl-C.

Every run starts empty. The databases are deleted when it stops, and the logs and reports when it next starts.
"""

import argparse
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from environment import ROOT, airflow_command, airflow_environment, display_path

sys.path.insert(0, os.fspath(ROOT))

from tests.support.aws import moto_server
from tests.support.postgres import execute, postgres_server

SERVICES = {"api-server": (), "dag-processor": (), "scheduler": ("--skip-serve-logs",)}
START_SECONDS = 600
STOP_SECONDS = 20


def service_environment(home: Path, port: int, log_port: int, database: str) -> dict[str, str]:
    """Return the environment of Airflow's services."""
    url = f"http://127.0.0.1:{port}"
    options = {
        "DATABASE__SQL_ALCHEMY_CONN": database.replace("postgresql://", "postgresql+psycopg://"),
        "API__HOST": "127.0.0.1",
        "API__PORT": str(port),
        "API__BASE_URL": url,
        "CORE__EXECUTION_API_SERVER_URL": f"{url}/execution/",
        "CORE__HOSTNAME_CALLABLE": "scripts.environment.loopback",
        "LOGGING__WORKER_LOG_SERVER_PORT": str(log_port),
        "CORE__PARALLELISM": "3",
        "CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,viewer:viewer",
        "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": os.fspath(home / "passwords.json"),
        # For a laptop that is busy with other things.
        "CORE__DAGBAG_IMPORT_TIMEOUT": "240",
        "DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": "300",
        "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "300",
        "DAG_PROCESSOR__PARSING_PROCESSES": "1",
        "WORKERS__EXECUTION_API_TIMEOUT": "60",
    }
    named = {f"AIRFLOW__{name}": value for name, value in options.items()}
    return airflow_environment(home) | named | {"PYTHONPATH": os.fspath(ROOT)}


@contextmanager
def run_process(command: list[str], environment: dict[str, str], log: Path) -> Iterator["subprocess.Popen[bytes]"]:
    """Run a command in its own process group, so that its children stop with it."""
    with log.open("w") as output:
        started = subprocess.Popen(command, env=environment, stdout=output, stderr=output, start_new_session=True)
    try:
        yield started
    finally:
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(started.pid, signal.SIGTERM)
            started.wait(STOP_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(started.pid, signal.SIGKILL)


def is_healthy(port: int) -> bool:
    """Return whether the API server reports a healthy scheduler and DAG processor."""
    connection = HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request("GET", "/api/v2/monitor/health")
        health = json.load(connection.getresponse())
    except (OSError, HTTPException):
        return False
    finally:
        connection.close()
    return all(health[part]["status"] == "healthy" for part in ("scheduler", "dag_processor"))


def serve(home: Path, port: int, stack: ExitStack) -> None:
    """Start and seed the servers, start Airflow, and wait until a service stops."""
    logs, password = home / "logs", secrets.token_urlsafe(9)
    for folder in ("logs", "megadiff", "demo"):
        shutil.rmtree(home / folder, ignore_errors=True)
    logs.mkdir(parents=True)
    (home / "passwords.json").touch(0o600)
    (home / "passwords.json").write_text(json.dumps({"admin": password, "viewer": password}))

    print("Starting PostgreSQL, S3 and DynamoDB, and seeding them ...", flush=True)
    warehouse, aws = stack.enter_context(postgres_server()), stack.enter_context(moto_server())
    execute(warehouse, "create database airflow")
    # Airflow's log server cannot be kept to loopback, so none runs, and the UI reads the files. It still asks for a
    # running task's log: send it to a port that is ours, and closed.
    closed = stack.enter_context(socket.socket())
    closed.bind(("127.0.0.1", 0))
    environment = service_environment(home, port, closed.getsockname()[1], f"{warehouse.rpartition('/')[0]}/airflow")
    seed = [sys.executable, os.fspath(ROOT / "scripts" / "seed.py"), "--postgres", warehouse, "--aws", aws]
    for name, command in {"migrate": airflow_command("db", "migrate"), "seed": seed}.items():
        with run_process(command, environment, logs / f"{name}.log") as step:
            if step.wait():
                sys.exit(f"That failed. See {display_path(logs / name)}.log.")

    print("Starting Airflow ...", flush=True)
    services = {
        name: stack.enter_context(run_process(airflow_command(name, *flags), environment, logs / f"{name}.log"))
        for name, flags in SERVICES.items()
    }

    def pause() -> None:
        time.sleep(1)
        for name, service in services.items():
            if service.poll() is not None:
                sys.exit(f"Airflow's {name} has stopped. See {display_path(logs / name)}.log.")

    deadline = time.monotonic() + START_SECONDS
    while not is_healthy(port):
        if time.monotonic() > deadline:
            sys.exit(f"Airflow did not come up. See the logs in {display_path(logs)}.")
        pause()
    print(f"Open http://127.0.0.1:{port} and log in as admin with the password {password}", flush=True)
    print("Ctrl-C stops everything.", flush=True)
    while True:
        pause()


def interrupt(*_: object) -> None:
    """Stop on the first signal, and ignore later ones."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # a second Ctrl-C would leave servers running
    with suppress(OSError):  # the terminal may have gone
        os.write(sys.stdout.fileno(), b"\nStopping ...\n")
    raise KeyboardInterrupt


def main() -> None:
    """Parse the options, and serve until interrupted."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8080, help="the port of the UI")
    parser.add_argument("--folder", type=Path, default=ROOT / ".airflow", help="where the logs and reports go")
    arguments = parser.parse_args()
    try:
        socket.create_server(("127.0.0.1", arguments.port)).close()
    except (OSError, OverflowError):
        sys.exit(f"Port {arguments.port} is not available. Choose another, as in: make airflow ARGS='--port 8081'")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, interrupt)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        serve(arguments.folder.resolve() / "home", arguments.port, stack)


if __name__ == "__main__":
    main()
