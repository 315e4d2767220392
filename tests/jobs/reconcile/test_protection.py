"""What a side protects stays protected in a table that has settings of its own."""

import pytest

import airflow_provider_megadiff as md
from tests.support.reconcile import get_states, make_shops

ENCRYPT = {"type": "encrypt", "fields": ["email"], "keyring": {"path": "unused.json"}}


@pytest.mark.parametrize(
    ("shared", "own"), [({"protect": ["email"]}, {"protect": ["id"]}), ({"steps": [ENCRYPT]}, {"steps": []})]
)
def test_a_table_adds_to_the_protection_of_its_side(tmp_path, shared, own):
    left, right = make_shops(tmp_path, right="UPDATE customers SET email = 'x' || email")
    result = md.reconcile(
        {"type": "sql", "url": left} | shared,
        right,
        include=["customers", "orders"],
        tables={"customers": {"left": own}, "orders": {"left": own}},
        out=tmp_path / "out",
    )
    assert get_states(result).items() >= {"customers": "differ", "orders": "match"}.items()
    files = [file for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert [file.name for file in files if b"example.org" in file.read_bytes()] == []
