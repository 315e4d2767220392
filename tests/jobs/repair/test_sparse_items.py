"""Repairs of a DynamoDB table whose items are so sparse that they are read packed."""

import json

from airflow_provider_megadiff import repair
from tests.jobs.repair.test_dynamodb import scan
from tests.support.dynamodb import create_table


def test_rare_attributes_are_inserted_updated_and_removed(moto, name, tmp_path):
    items = [{"id": number, f"a{number}": [number] if number % 2 else str(number)} for number in range(80)]
    (tmp_path / "items.jsonl").write_text("".join(f"{json.dumps(item)}\n" for item in items))
    damaged = [{"id": 1, "a1": [0]}, {"id": 2, "a3": "2"}, *items[3:], {"id": 80, "a0": "0"}]
    table = create_table(moto, f"sparse_{name}", damaged)
    result = repair(tmp_path / "items.jsonl", table, out=tmp_path / "out", apply=True, delete=True)
    assert (result.inserted, result.updated, result.deleted, result.remaining) == (1, 2, 1, 0)
    assert scan(table) == scan(create_table(moto, f"sparse_{name}_wanted", items))
