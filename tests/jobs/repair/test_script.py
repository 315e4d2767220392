"""The script of a dry run: when it is written, and in what order."""

import pyarrow as pa

from airflow_provider_megadiff import keygen, repair


def test_the_script_orders_the_rows_of_a_table_that_refers_to_itself(warehouse, tmp_path):
    warehouse.run("CREATE TABLE t (id int PRIMARY KEY, boss int REFERENCES t)")
    warehouse.run("INSERT INTO t VALUES (5, 7), (7, NULL), (8, 7), (9, 9)")
    rows = [(1, 2), (2, 3), (3, None), (5, 1)]
    left = pa.Table.from_pylist([{"id": key, "boss": boss} for key, boss in rows])
    repair(left, warehouse.sink(), out=tmp_path, delete=True)
    warehouse.run((tmp_path / "repair.sql").read_text())
    assert warehouse.rows() == rows


def test_a_hashed_field_is_secret_only_where_the_table_holds_it_unhashed(warehouse, tmp_path):
    keygen(tmp_path / "keys.json")
    (tmp_path / "people.jsonl").write_text('{"id": 1, "email": "ann@example.org", "visits": 2}\n')
    step = {"type": "hash", "fields": ["email"], "keyring": {"path": tmp_path / "keys.json"}}
    left, out = {"type": "json", "path": tmp_path / "people.jsonl", "steps": [step]}, tmp_path / "out"
    warehouse.load(left)
    warehouse.run("UPDATE t SET visits = 1")
    assert repair(left, warehouse.sink(), keys="id", out=out, apply=True).remaining == 0
    assert (out / "repair.sql").exists()
    warehouse.run("UPDATE t SET email = 'ann@example.org'")
    assert repair(left, warehouse.sink(), keys="id", out=out).updated == 1
    assert not (out / "repair.sql").exists()
    assert "example.org" not in (out / "plan.json").read_text()
