"""A real PostgreSQL server on loopback."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.conformance import conformance_file
from tests.support.servers import SERVER_USER, check_allowed

PASSWORD = "s3cret-of-postgres"
SERVERS = Path(__file__).parents[2] / ".venv" / "servers"
"""Where scripts/install-servers.sh puts what it takes from conda-forge."""


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def find_programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: -float(path.parts[-3]))
    for initdb in (*debian, shutil.which("initdb"), SERVERS / "bin" / "initdb"):
        if initdb and Path(initdb).exists():
            return Path(initdb).resolve().parent
    raise RuntimeError("PostgreSQL is not installed. Run scripts/install-servers.sh.")


@contextmanager
def postgres_server(files=None, **settings):
    """Start an empty server with these settings and private files, and give its superuser's URL, with the password."""
    check_allowed("PostgreSQL")
    programs, port = find_programs(), free_port()
    user = SERVER_USER
    with tempfile.TemporaryDirectory(prefix="megadiff-postgres-") as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "--pgdata=data", *arguments]
            done = subprocess.run(command, cwd=folder, user=user, capture_output=True, text=True, check=False)
            assert done.returncode == 0, done.stderr

        Path(folder, "password").write_text(PASSWORD)
        run("initdb", "-Upostgres", "--pwfile=password", "--auth=scram-sha-256", "-EUTF8", "--no-locale", "--no-sync")
        for name, content in (files or {}).items():
            (file := Path(folder, "data", name)).write_bytes(content)
            file.chmod(0o600)
            shutil.chown(file, user or os.geteuid())
        fixed = {"listen_addresses": "127.0.0.1", "port": port, "unix_socket_directories": "", "fsync": "off"}
        with Path(folder, "data", "postgresql.conf").open("a") as conf:
            conf.writelines(f"{name} = '{value}'\n" for name, value in (fixed | settings).items())
        run("pg_ctl", "start", "--wait", "--log=log")
        try:
            yield f"postgresql://postgres:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


def execute(url, statements, parameters=None):
    """Run and commit SQL, and give its rows, if it has any."""
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statements, parameters)
        return cursor.fetchall() if cursor.description else None


def load_hard_documents(url):
    """Load the table of the 20 hard documents. Gives both sides as sources, and the ids that must differ."""
    folder = conformance_file("hard-documents")
    execute(url, (folder / "flat.sql").read_text("utf-8"))
    verdicts = json.loads((folder / "expected.json").read_text("utf-8"))
    left, right = (
        {"type": "json", "path": str(folder / "docs.jsonl")},
        {"type": "postgres", "url": url, "table": "flat"},
    )
    return left, right, {int(key) for key, verdict in verdicts.items() if verdict["differs"]}
