"""Run a server program for as long as a test needs it."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

SERVER_USER = "nobody" if os.geteuid() == 0 else None
"""Database servers refuse to run as root."""

_allowed = True
"""False while a test without the `server` marker runs."""


def check_allowed(name):
    """Fail a test that starts a server, but would also run in `make test-fast`."""
    if not _allowed:
        import pytest

        pytest.fail(f"This test uses {name}. Request the fixture `needs_server`, in the test or in its fixture.")


def find_program(name):
    if found := shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin"):
        return found
    raise RuntimeError(f"{name} is not installed. Run scripts/install-servers.sh.")


@contextmanager
def running_server(command, folder, port):
    """Start a server in its folder, wait until it listens on the loopback port, and kill it at the end."""
    check_allowed(command[0])
    log = Path(folder, "server.log")
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, user=SERVER_USER, stdout=output, stderr=output) as server,
    ):
        try:
            deadline = time.monotonic() + 120
            while not _is_listening(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")
                time.sleep(0.05)
            yield
        finally:
            server.kill()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
