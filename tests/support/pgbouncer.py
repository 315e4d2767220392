"""A real PgBouncer on loopback."""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.postgres import free_port
from tests.support.servers import SERVER_USER, find_program, running_server


@contextmanager
def pgbouncer(url, **settings):
    """Pool transactions for the login of a PostgreSQL URL, and give the URL that leads through the pooler."""
    server, port = urlsplit(url), free_port()
    fixed = {
        "listen_addr": "127.0.0.1",
        "listen_port": port,
        "unix_socket_dir": "",
        "auth_type": "scram-sha-256",
        "auth_file": "users.txt",
        "pool_mode": "transaction",
        "ignore_startup_parameters": "extra_float_digits",  # the JDBC driver sends it
    }
    lines = [
        *("[databases]", f"* = host=127.0.0.1 port={server.port}", "[pgbouncer]"),
        *(f"{name} = {value}" for name, value in (fixed | settings).items()),
    ]
    with tempfile.TemporaryDirectory(prefix="megadiff-pgbouncer-") as folder:
        if SERVER_USER:
            shutil.chown(folder, SERVER_USER)
        Path(folder, "users.txt").write_text(f'"{server.username}" "{server.password}"\n')
        Path(folder, "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        with running_server([find_program("pgbouncer"), "pgbouncer.ini"], folder, port):
            yield url.replace(f":{server.port}/", f":{port}/")
