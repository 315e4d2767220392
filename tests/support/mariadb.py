"""A real MariaDB server on loopback."""

import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.jdbc import JARS
from tests.support.postgres import free_port
from tests.support.servers import SERVER_USER, find_program, running_server

PASSWORD = "s3cret-of-mariadb"
_SETUP = f"""CREATE DATABASE app CHARACTER SET utf8mb4;
CREATE USER app@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';
GRANT ALL ON *.* TO app@'127.0.0.1' WITH GRANT OPTION;
"""


@contextmanager
def mariadb_server(**settings):
    """Start a server with these settings and an empty database. Give it as a JDBC source without its table."""
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="megadiff-mariadb-") as folder:
        if SERVER_USER:
            shutil.chown(folder, SERVER_USER)
        storage = ["--no-defaults", f"--datadir={folder}/data", f"--tmpdir={folder}", "--innodb-log-file-size=8M"]
        install = [find_program("mariadb-install-db"), *storage, "--skip-test-db", "--skip-name-resolve"]
        done = subprocess.run(install, cwd=folder, user=SERVER_USER, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        Path(folder, "setup.sql").write_text(_SETUP)
        fixed = {
            "bind_address": "127.0.0.1",
            "port": port,
            "socket": f"{folder}/socket",
            "init_file": f"{folder}/setup.sql",
            "skip_name_resolve": "ON",
            "innodb_flush_log_at_trx_commit": 0,
        }
        options = [f"--{name}={value}" for name, value in (fixed | settings).items()]
        with running_server([find_program("mariadbd"), *storage, *options], folder, port):
            url = f"jdbc:mariadb://127.0.0.1:{port}/app"
            yield {"type": "jdbc", "url": url, "jars": JARS["mariadb"], "user": "app", "password": PASSWORD}
