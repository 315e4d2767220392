"""No task log, XCom or error holds a value that is planted in a protected field."""

import pytest

from airflow_provider_megadiff.crypto.keyring import keygen
from airflow_provider_megadiff.operators import CompareOperator, EncryptOperator, IngestOperator
from tests.support.airflow import run_dag
from tests.support.leaks import CAST, MALFORMED, NAME, PLANTED, describe, read_all, write

pytestmark = pytest.mark.xdist_group("airflow")


def test_tasks_leak_nothing(dag, work, tmp_path, capfd, caplog):
    def source(case):
        kind, files, _ = MALFORMED[case]
        return {"type": kind, "path": write(tmp_path / "in" / case, files), "protect": ["name"]}

    errors = []
    keep = {"on_failure_callback": lambda context: errors.append(context["exception"])}
    keygen(tmp_path / "keys.json")
    other = write(tmp_path / "in" / "other", {"a.csv": f"id,NA_ME\n1,{NAME}\n"})
    for number, case in enumerate(["swapped cells", "no header", "a bad cell in a folder"]):
        IngestOperator(task_id=f"fails{number}", source=source(case), steps=[CAST], dag=dag, **keep)
    stray, keyring = source("a stray file in a folder"), {"path": str(tmp_path / "keys.json")}
    EncryptOperator(task_id="encrypt", source=stray, fields=["id"], clear=["name"], keyring=keyring, dag=dag)
    CompareOperator(task_id="compare", left=stray, right=other, keys=["id"], dag=dag, **keep)

    outcome = run_dag(dag)
    xcoms = [outcome.xcom(task, key) for task in outcome.tasks for key in ("return_value", "summary")]
    assert outcome.states["encrypt"] == "success"
    assert len(errors) == 4
    assert "name=<withheld>/notes.md" in str(xcoms)
    assert PLANTED not in "".join(
        [str(xcoms), *map(describe, errors), caplog.text, *capfd.readouterr(), read_all(work)]
    )
