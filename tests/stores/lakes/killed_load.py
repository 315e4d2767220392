"""Replaces the rows of a Delta table by the ids 3 and 4, and is killed just before one of its changes to the disk.

Usage: killed_load.py PATH STEP. Exits with 0 if the load has fewer steps than that.
"""

import os
import signal
import sys
from itertools import count

import pyarrow as pa

from airflow_provider_megadiff import ingest

path, last = sys.argv[1], int(sys.argv[2])
steps = count()


def die_at_last_step(event, arguments):
    is_change = event in ("os.link", "os.remove") or (event == "open" and arguments[2] & os.O_CREAT)
    if is_change and str(arguments[0]).startswith(path) and next(steps) == last:
        os.kill(os.getpid(), signal.SIGKILL)


sys.addaudithook(die_at_last_step)
ingest(source=pa.table({"id": [3, 4], "p": ["a", "b"]}), sink={"type": "delta", "path": path, "mode": "replace"})
