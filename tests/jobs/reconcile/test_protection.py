"""What a side protects stays protected in a table that has settings of its own."""

import pytest

import airflow_provider_megadiff as md
from tests.support.reconcile import get_states, make_shops

ENCRYPT = {"type": "encrypt", "fields": ["email"], "keyring": {"path": "unused.json"}}


def list_files_with_emails(folder):
    return [file.name for file in folder.rglob("*") if file.is_file() and b"example.org" in file.read_bytes()]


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
    assert list_files_with_emails(tmp_path / "out") == []


def test_a_shared_mask_hides_what_steps_make_from_a_column_that_they_drop(tmp_path):
    derive = {"type": "derive", "fields": [{"name": "login", "sql": "lower(Email)"}]}
    side = {"steps": [derive, {"type": "select", "columns": ["id", "login"]}]}
    unrelated = {"steps": [{"type": "filter", "where": "total > 0"}]}
    result = md.reconcile(
        *make_shops(tmp_path, right="UPDATE customers SET email = 'x' || email"),
        include=["customers", "orders"],
        rules=[{"path": "email", "mask": True}],
        tables={"customers": {"left": side, "right": side}, "orders": {"left": unrelated}},
        out=tmp_path / "out",
    )
    assert get_states(result).items() >= {"customers": "differ", "orders": "match"}.items()
    assert list_files_with_emails(tmp_path / "out") == []
