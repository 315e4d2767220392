import base64
import json
import re
import subprocess
import sys
from decimal import Decimal

import fastavro
import pytest

from tests.support.docs import ROOT

pytestmark = [pytest.mark.xdist_group("airflow"), pytest.mark.slow]


def test_the_demo(tmp_path):
    command = [sys.executable, ROOT / "scripts" / "demo.py", "--folder", "demo"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr + (tmp_path / "demo" / "airflow.log").read_text()
    folder = tmp_path / "demo"

    assert "items[*].price" in done.stdout
    assert "Report: demo/reports/replica/report.html" in done.stdout
    drift = json.loads((folder / "reports" / "replica" / "summary.json").read_text())
    assert [drift[name] for name in ("equal", "changed", "left_only", "right_only")] == [66, 12, 2, 1]
    assert {path["path"]: path["reasons"] for path in drift["paths"]} == {
        "items[*].price": {"value": 6},
        "status": {"value": 3},
        "shipping.postcode": {"type": 2},
        "customer.email": {"value": 1},
    }

    rows = [row for part in (folder / "orders").glob("*.avro") for row in fastavro.reader(part.open("rb"))]
    first = min(rows, key=lambda row: row["id"])
    assert (len(rows), first["shop"], first["total"]) == (80, "outlet.shop.example", Decimal("27.10"))
    assert all(row["customer"]["email"].startswith("md1:") for row in rows)

    [key] = json.loads((folder / "keyring.json").read_text())["keys"].values()
    data = b"".join(file.read_bytes() for file in (ROOT / "dags" / "data").iterdir())
    secrets = {*re.findall(rb"[\w.]+@[\w.]+", data), key.encode(), base64.b64decode(key)}
    assert len(secrets) > 40
    written = {
        file: file.read_bytes() for file in folder.rglob("*.*") if file.is_file() and file.name != "keyring.json"
    }
    assert not [(file, secret) for file, content in written.items() for secret in secrets if secret in content]
