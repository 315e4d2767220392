"""Encryption from end to end, through the examples in the manual."""

import json
import re
from datetime import date
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from airflow_provider_megadiff.crypto.keyring import keygen
from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.jobs.compare.run import compare
from airflow_provider_megadiff.jobs.ingest.run import ingest
from airflow_provider_megadiff.monitor import Monitor
from tests.support.dil import rows_in, write_avro
from tests.support.docs import blocks

CUSTOMERS = [
    {"id": 1, "email": "secret-ann", "contacts": [{"phone": "secret-1"}, {"phone": 5550002, "kind": "fax"}]},
    {"id": 2, "email": None, "contacts": []},
    {"id": 3, "email": "secret-bob", "contacts": [{"kind": "none"}]},
]


def write_customers(folder, rows):
    (folder / "customers.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def all_bytes(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


@pytest.fixture
def folder(tmp_path):
    for block in blocks("docs/encryption.md", "yaml"):
        (tmp_path / block.split()[1]).write_text(block)
    write_customers(tmp_path, CUSTOMERS)
    keygen(tmp_path / "keys.json")
    return tmp_path


def test_encrypted_fields_compare_by_plain_value_and_are_never_shown(folder):
    ingest(folder / "protect.yaml")
    assert b"secret" not in all_bytes(folder / "out")
    assert compare(job=folder / "check.yaml").summary.equal == 3

    write_customers(folder, [CUSTOMERS[0] | {"contacts": [{"phone": "secret-9"}, {"phone": "5550002", "kind": "fax"}]}])
    result = compare(job=folder / "check.yaml", out=folder / "result")
    assert (result.summary.changed, result.summary.right_only) == (1, 2)
    assert [path.path for path in result.summary.paths] == ["contacts[*].phone"]
    shown = [(folder / "result" / name).read_text() for name in ("report.html", "summary.json")]
    shown += [str(pq.read_table(part).to_pylist()) for part in (folder / "result").rglob("*.parquet")]
    assert not re.search("secret-|5550002", "".join(shown))
    with pytest.raises(JobError, match="keyring"):
        compare(folder / "customers.jsonl", folder / "out" / "customers")


def test_a_dataset_moves_to_a_new_key_in_place(folder):
    ingest(folder / "protect.yaml")
    old = (folder / "keys.json").read_text()
    new = keygen(folder / "keys.json")
    ingest(folder / "rotate.yaml")
    keyring = json.loads((folder / "keys.json").read_text())
    (folder / "keys.json").write_text(json.dumps(keyring | {"keys": {new: keyring["keys"][new]}}))
    assert compare(job=folder / "check.yaml").summary.equal == 3
    (folder / "keys.json").write_text(old)
    with pytest.raises(JobError, match=f"lacks the key '{new}'"):
        compare(job=folder / "check.yaml")


def test_gobblins_output_moves_to_another_codec(folder):
    (folder / "keystore.json").write_text(json.dumps({"0017": "ab" * 16}))
    step = {
        "type": "encrypt",
        "fields": "email",
        "codec": "aes_rotating",
        "keyring": {"path": folder / "keystore.json"},
    }
    ingest(source=folder / "customers.jsonl", steps=[step], sink={"type": "jsonl", "path": folder / "old"})
    first = rows_in(folder / "old")[0]["email"]
    assert first.startswith("0017024")
    (folder / "gobblin").mkdir()
    write_avro(folder / "gobblin" / "customers" / "part.avro", [{"email": first}])
    ingest(folder / "migrate.yaml")
    assert rows_in(folder / "out" / "migrated")[0]["email"].startswith("md1:")
    (folder / "plain.csv").write_text("email\nsecret-ann\n")
    keyring = {"path": folder / "keys.json"}
    assert compare(folder / "plain.csv", folder / "out" / "migrated", keyring=keyring).summary.equal == 1


@pytest.mark.parametrize("sink", ["avro", "parquet", "jsonl"])
def test_types_come_back_from_any_sink(sink, folder):
    (folder / "in.csv").write_text('amount,born,zip\n1.50,2000-02-29,007\n,,""\n')
    keyring = {"path": folder / "keys.json"}
    cast = {"type": "cast", "columns": {"amount": "decimal(5,2)", "born": "date"}}
    encrypt = {"type": "encrypt", "fields": ["amount", "born", "zip"], "keyring": keyring}
    sealed = ingest(source=folder / "in.csv", steps=[cast, encrypt], sink={"type": sink, "path": folder / "sealed"})
    decrypt = {"type": "decrypt", "keyring": keyring}
    ingest(source=sealed.dataset, steps=[decrypt], sink={"type": "avro", "path": folder / "open"})
    assert rows_in(folder / "open") == [
        {"amount": Decimal("1.50"), "born": date(2000, 2, 29), "zip": "007"},
        {"amount": None, "born": None, "zip": ""},
    ]


def test_a_tampered_ciphertext_names_its_line_and_commits_nothing(folder):
    ingest(folder / "protect.yaml")
    first, _, third = (row["email"] for row in rows_in(folder / "out" / "customers"))
    (folder / "bad.csv").write_text(f"email\n{first}\n{first[:30] + third[30:]}\n")
    step = {"type": "decrypt", "fields": "email", "codec": "aes_gcm", "keyring": {"path": folder / "keys.json"}}
    with pytest.raises(DataError, match=r"bad\.csv, line 3.*'email'.*altered"):
        ingest(source=folder / "bad.csv", steps=[step], sink={"type": "jsonl", "path": folder / "open"})
    assert b"secret" not in all_bytes(folder / "open")


def test_a_fused_job_puts_no_clear_text_on_disk(folder):
    """The memory limit makes the rows spill, and every file is read as each phase begins."""
    written = folder / "written"
    (written / "temp").mkdir(parents=True)
    rows = [{"n": "bad" if n == 7 else n, "email": f"secret-{n}-" + "x" * 2000} for n in range(3000)]
    write_customers(folder, rows)
    seen = []

    class Watcher(Monitor):
        def begin(self, phase, total_rows=None):
            seen.append((len(all_bytes(written / "temp")), b"secret-" in all_bytes(written)))

    result = ingest(
        source=folder / "customers.jsonl",
        steps=[
            {"type": "derive", "fields": [{"name": "copy", "source": "email"}]},
            {"type": "cast", "columns": {"n": "long"}},
            {"type": "encrypt", "fields": ["email", "copy"], "keyring": {"path": folder / "keys.json"}},
        ],
        sink={"type": "avro", "path": written / "out", "codec": "null"},
        quarantine={"type": "jsonl", "path": written / "rejected"},
        memory_limit="16MB",
        temp_folder=written / "temp",
        monitor=Watcher(),
    )
    assert (result.rows_written, result.rows_rejected) == (2999, 1)
    assert max(size for size, _ in seen) > 1_000_000
    assert not any(clear for _, clear in seen)
    assert b"secret-" not in all_bytes(written)
