"""A real MariaDB server on loopback."""

import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.postgres import free_port
from tests.support.servers import SERVER_USER, find_program, running_server

PASSWORD = "s3cret-of-mariadb"
_SETUP = f"""CREATE DATABASE app CHARACTER SET utf8mb4;
CREATE USER app@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';
GRANT ALL ON *.* TO app@'127.0.0.1' WITH GRANT OPTION;
"""


@contextmanager
def mariadb_server(files=None, **settings):
    """Start a server with these settings, files and an empty database. Give it as a JDBC source without a table."""
    from tests.support.jdbc import JARS

    port = free_port()
    with tempfile.TemporaryDirectory(prefix="megadiff-mariadb-") as folder:
        if SERVER_USER:
            shutil.chown(folder, SERVER_USER)
        storage = ["--no-defaults", f"--datadir={folder}/data", f"--tmpdir={folder}", "--innodb-log-file-size=8M"]
        install = [find_program("mariadb-install-db"), *storage, "--skip-test-db", "--skip-name-resolve"]
        done = subprocess.run(install, cwd=folder, user=SERVER_USER, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        Path(folder, "setup.sql").write_text(_SETUP)
        for name, content in (files or {}).items():
            Path(folder, name).write_bytes(content)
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


def native_source(server):
    """Turn what `mariadb_server` gives into an `sql` source without its table."""
    return {"type": "sql", "url": server["url"].replace("jdbc:mariadb://", f"mysql://app:{PASSWORD}@")}


def connect_mysql(source):
    """Open a connection to a source's server, which commits each statement and takes any date."""
    import pymysql

    port = urlsplit(source["url"]).port
    login = {"host": "127.0.0.1", "port": port, "user": "app", "password": PASSWORD, "database": "app"}
    return pymysql.connect(**login, autocommit=True, sql_mode="ALLOW_INVALID_DATES", ssl_disabled=True)


def execute_mysql(source, *statements):
    """Run statements in one session, and return the rows of the last."""
    with connect_mysql(source) as connection, connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
        return cursor.fetchall()
