"""The examples in docs/steps.md."""

from decimal import Decimal

import yaml

from tests.support.docs import blocks
from tests.support.ingest import rows_of

PAGE = "docs/steps.md"
JOB, WITH_VARIABLES = blocks(PAGE, "yaml")


def test_the_job(jobs, monkeypatch):
    jobs.file("shop.jsonl", *blocks(PAGE, "json"))
    jobs.file("lines.yaml", JOB)
    monkeypatch.chdir(jobs.folder)
    names = {}
    exec(*blocks(PAGE, "python"), names)
    (row,) = rows_of(names["result"].dataset)
    assert row.pop("email").startswith("mh1:")
    assert row == {"order_id": 17, "line_no": 0, "sku": "A", "amount": Decimal("0.3")}


def test_the_variables(jobs):
    rows = [{"day": day, "total": total} for day in ("2024-05-01", "2024-05-02") for total in (10, 11)]
    variables = {"day": "2024-05-02", "least": "10.5"}
    assert jobs.rows(rows, yaml.safe_load(WITH_VARIABLES), variables=variables) == rows[-1:]
