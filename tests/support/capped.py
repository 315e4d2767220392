"""Reading files in a process whose memory and processor time are capped."""

import json
import subprocess
import sys

from tests.support.docs import ROOT

_PROGRAM = """
import json, resource, sys
from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.stores.survey import survey
from tests.support.files import opened

resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(sys.argv[1]),) * 2)
for file in sys.argv[2:]:
    try:
        with opened(file) as reading:
            rows = sum(len(batch) for split in reading.splits for batch in survey(reading.schema, file, split))
        print(json.dumps(f"read {rows} rows"))
    except DataError as error:
        print(json.dumps(str(error)))
"""


def read_capped(files, seconds):
    """For each file, "read N rows" or the message of its error."""
    command = [sys.executable, "-c", _PROGRAM, str(seconds), *files]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return list(map(json.loads, done.stdout.splitlines()))
