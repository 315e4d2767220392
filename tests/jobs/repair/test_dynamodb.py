"""Repairs of tables on moto's DynamoDB."""

import json
import random
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from airflow_provider_megadiff import CancelledError, JobError, keygen, repair
from airflow_provider_megadiff.stores.dynamodb.repair import DynamoDBTarget
from tests.support.dynamodb import client, create_table, put_items

VALUES = ["it's", "", Decimal("1.5"), 10**37, True, b"\0\xff", {"a", "b"}, {1, 2}, [1, "a", None], {"m": {"B": "AA=="}}]


@pytest.fixture
def table(moto, name):
    return lambda items, suffix="", **settings: create_table(moto, f"repair_{name}{suffix}", items, **settings)


@pytest.fixture
def fix(tmp_path):
    def run(left, right, **settings):
        left = pa.Table.from_pylist(left) if isinstance(left, list) else left
        result = repair(left, right, out=tmp_path / "out", apply=True, delete=True, **settings)
        run.undo_path = result.undo_path or run.undo_path
        return result.inserted, result.updated, result.deleted, result.skipped, result.remaining

    run.undo_path = None
    return run


def scan(source):
    def order_sets(item):
        return {n: {t: sorted(v) if t in ("SS", "NS") else v for t, v in own.items()} for n, own in item.items()}

    items = client(source["endpoint_url"]).scan(TableName=source["table"])["Items"]
    return sorted(map(order_sets, items), key=lambda item: str(item["id"]))


@pytest.mark.parametrize("seed", range(2))
def test_any_damage_is_repaired_once_with_its_types_and_can_be_undone(table, fix, seed):
    rng, names, key = random.Random(seed), ["a", "size", "b.'\"c"], {"id": "S", "n": "N"}

    def item(number):
        return {"id": f"'{number}\"", "n": number} | {name: rng.choice(VALUES) for name in rng.sample(names, 2)}

    items = list(map(item, range(20)))
    left = table(items, "_source", key=key)
    right = table(
        [*items[4:10], *(item(number) | {"gone": None} for number in range(20, 23)), *map(item, range(10, 20))], key=key
    )
    damaged = scan(right)
    inserted, updated, *rest = fix(left, right)
    assert (inserted, *rest) == (4, 3, 0, 0)
    assert 0 < updated <= 10
    assert scan(right) == scan(left)
    assert fix(left, right) == (0, 0, 0, 0, 0)
    assert fix(left, right, undo=fix.undo_path) == (3, updated, 4, 0, 0)
    assert scan(right) == damaged


def test_cells_take_the_tables_types_and_ignored_attributes_stay(table, fix, tmp_path):
    right = table([{"id": 1, "n": 1, "code": "a", "seen": "mine"}])
    (tmp_path / "a.csv").write_text("id,n,code,seen\n1,2,007,theirs\n2,3,8,theirs\n")
    assert fix(tmp_path / "a.csv", right, ignore="seen") == (1, 1, 0, 0, 0)
    assert scan(right) == [
        {"id": {"N": "1"}, "n": {"N": "2"}, "code": {"S": "007"}, "seen": {"S": "mine"}},
        {"id": {"N": "2"}, "n": {"N": "3"}, "code": {"S": "8"}, "seen": {"S": "theirs"}},
    ]


def test_a_change_just_before_the_request_fails_its_condition(table, fix, moto, monkeypatch):
    right = table([{"id": 1, "v": "old"}, {"id": 3, "v": "extra"}, {"id": 4, "v": "extra"}])
    theirs = {1: {"v": "theirs"}, 2: {"v": "theirs"}, 3: {"v": "theirs"}, 4: {"v": "extra", "new": "theirs"}}
    send = DynamoDBTarget._send

    def send_second(self, change):
        key = int(change.key["id"]["N"])
        put_items(moto, right["table"], [{"id": key} | theirs[key]])
        return send(self, change)

    monkeypatch.setattr(DynamoDBTarget, "_send", send_second)
    assert fix([{"id": 1, "v": "a"}, {"id": 2, "v": "b"}], right) == (0, 0, 0, 4, 4)
    assert scan(right) == scan(table([{"id": key} | item for key, item in theirs.items()], "_expected"))


def test_a_repair_that_stops_half_way_can_be_undone_or_finished(table, fix, monkeypatch, tmp_path):
    right, rows = table([{"id": 1, "v": "old"}]), [{"id": 1, "v": "a"}, {"id": 2, "v": "b"}]
    before, send = scan(right), DynamoDBTarget._send

    def stop_at_the_insert(self, change):
        if change.action == "insert":
            raise CancelledError("stopped")
        return send(self, change)

    with monkeypatch.context() as patch, pytest.raises(CancelledError):  # noqa: PT012
        patch.setattr(DynamoDBTarget, "_send", stop_at_the_insert)
        fix(rows, right)
    [file] = (tmp_path / "out").glob("undo-*.json")
    assert fix(rows, right, undo=file)[:3] == (0, 1, 0)
    assert scan(right) == before
    assert fix(rows, right) == (1, 1, 0, 0, 0)


def test_ciphertext_is_never_replaced_by_plain_text(table, fix):
    right = table([{"id": 1, "ssn": "md1:abcd:AAAA"}])
    assert fix([{"id": 1, "ssn": "plain"}, {"id": 2, "ssn": "plain"}], right) == (0, 0, 0, 2, 2)


def test_a_field_that_the_load_encrypts_is_not_written_in_plain_to_an_empty_table(table, fix, tmp_path):
    keygen(tmp_path / "keys.json")
    keyring = {"path": tmp_path / "keys.json"}
    (tmp_path / "a.json").write_text('[{"id": 1, "ssn": "plain"}]')
    left = {"type": "json", "path": tmp_path / "a.json"}
    encrypting = left | {"steps": [{"type": "encrypt", "fields": ["ssn"], "keyring": keyring}]}
    right = table([])
    assert fix(encrypting, right, keyring=keyring) == (0, 0, 0, 1, 1)
    assert fix(left, right) == (1, 0, 0, 0, 0)


def test_another_key_or_a_filter_is_refused(table, fix):
    right, rows = table([{"id": 1, "v": "a"}]), [{"id": 2, "v": "a"}]
    with pytest.raises(JobError, match="the table's key, 'id'"):
        fix(rows, right, keys="v")
    with pytest.raises(JobError, match="'filter'"):
        fix(rows, right | {"filter": "attribute_exists(v)"})


def test_a_stored_undo_file_still_undoes(table, fix, tmp_path):
    values = {f"v{number}": value for number, value in enumerate([*VALUES, None, {b"\xfe"}])}
    left = table([{"id": 1} | values, {"id": 2, "v0": "new", "added": True}], "_source")
    right = table([{"id": 2} | values, {"id": 3} | values])
    before = scan(right)
    fix(left, right)
    stored = Path(__file__).parents[2] / "fixtures/format-1/repair/undo-dynamodb.json"
    here = json.loads(Path(fix.undo_path).read_text())["target"]
    (tmp_path / "undo.json").write_text(json.dumps(json.loads(stored.read_text()) | {"target": here}))
    assert fix(left, right, undo=tmp_path / "undo.json")[:4] == (1, 1, 1, 0)
    assert scan(right) == before
