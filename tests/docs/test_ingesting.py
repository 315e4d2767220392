"""The examples in docs/ingesting.md."""

import shlex
from decimal import Decimal

import pytest
import yaml

from airflow_provider_megadiff.crypto.keyring import keygen
from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.jobs.ingest.run import ingest
from airflow_provider_megadiff.jobs.load import load_ingest_job
from tests.support.avro import by_fastavro
from tests.support.cli import run_command
from tests.support.docs import blocks
from tests.support.ingest import rows_of

PAGE = "docs/ingesting.md"
JOB, *STEPS = blocks(PAGE, "yaml")
SCRIPT, OWN_STEP = blocks(PAGE, "python")


@pytest.fixture(autouse=True)
def files(jobs, monkeypatch):
    jobs.file("orders.csv", *blocks(PAGE, "csv"))
    jobs.file("orders.yaml", JOB)
    jobs.file("shop_steps.py", OWN_STEP)
    monkeypatch.chdir(jobs.folder)
    monkeypatch.syspath_prepend(jobs.folder)


def test_the_commands(jobs):
    for line in blocks(PAGE, "sh")[0].splitlines():
        program, *arguments = shlex.split(line)
        shown = run_command(*arguments)
        assert (program, shown.returncode) == ("megadiff", 0), shown.stderr
    assert "n/a" in shown.stdout
    first, _ = by_fastavro(jobs.folder / "out/orders")[1]
    assert (first["amount"], first["updated_at"].hour, first["shop"]) == (Decimal("19.90"), 7, "berlin")
    assert not any(b"@example.com" in file.read_bytes() for file in jobs.folder.glob("out/*/*"))


def test_the_script_and_the_message():
    keygen("keys.json")
    exec(SCRIPT, {})
    job = load_ingest_job("orders.yaml")
    with pytest.raises(DataError) as error:
        ingest(source=job.source, steps=job.steps[:1], sink=job.sink)
    assert str(error.value).endswith(blocks(PAGE, "text")[0].strip())


def test_the_steps(jobs):
    cast, derive, batch, validate, own = map(yaml.safe_load, STEPS)
    line = {"sku": "A-17", "price": "2.50", "shipped": "02.05.2024"}
    orders = [{"paid": "Y", "lines": [line], "junk": 1}, {"paid": "N", "lines": [line] * 21}]
    result = jobs.run(orders, cast, derive, own, validate, batch, now="2024-05-02T23:00Z", quarantine=jobs.quarantine)
    derived = {"first_sku": "A-17", "number": 17, "report_day": "2024-05-02", "origin": "webshop", "line_count": 1}
    lines = [{"sku": "A-17", "price": Decimal("2.5"), "shipped": "2024-05-02"}]
    assert rows_of(result.dataset) == [{"paid": True, "orders": [{"lines": lines, **derived}]}]
    assert [row["_cause"] for row in rows_of(result.quarantine)] == ["the order has too many lines. Split it."]
