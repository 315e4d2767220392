"""A task that fails on its settings leaves no earlier verdict in `out`."""

import pytest

from airflow_provider_megadiff import compare
from airflow_provider_megadiff.operators import CompareOperator
from tests.support.airflow import run_dag

pytestmark = [pytest.mark.xdist_group("airflow"), pytest.mark.usefixtures("work")]


def test_a_bad_setting_or_job_file_removes_the_earlier_verdict(dag, tmp_path):
    (rows := tmp_path / "a.csv").write_text("id\n1\n")
    (job := tmp_path / "job.yaml").write_text("left: a.csv\nright: a.csv\nout: file\nkyes: id\n")
    for name in ("argument", "file"):
        assert compare(rows, rows, out=tmp_path / name).matches
    CompareOperator(task_id="argument", left=rows, right=rows, out=tmp_path / "argument", timezone="Mars")
    CompareOperator(task_id="file", job=job)
    run_dag(dag)
    assert [*tmp_path.glob("*/summary.json"), *tmp_path.glob("*/report.html")] == []
