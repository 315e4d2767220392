import json

import pytest
import yaml

from airflow_provider_megadiff import ingest
from tests.support.docs import blocks
from tests.support.dynamodb import create_table
from tests.support.reading import read_texts


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def example(sink_type):
    [job] = [job for job in map(yaml.safe_load, blocks("docs/loading.md", "yaml")) if job["sink"]["type"] == sink_type]
    return job


def test_the_delta_example_runs_as_a_job_file(tmp_path):
    (tmp_path / "visits.csv").write_text("id,day\n1,2024-05-01\n2,2024-05-02\n")
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(example("delta")))
    for _ in range(2):
        assert ingest("job.yaml").verified
    assert read_texts("lake/visits") == [{"id": "1", "day": '"2024-05-01"'}]
    assert (tmp_path / "lake/visits/day=2024-05-01").is_dir()


def test_the_dynamodb_example_runs(tmp_path, moto, name, monkeypatch):
    from airflow_provider_megadiff.hooks import resolve

    table, job = create_table(moto, name, []), example("dynamodb")
    extra = {"region_name": "us-east-1", "endpoint_url": moto}
    monkeypatch.setenv("AIRFLOW_CONN_AWS_DEFAULT", json.dumps({"conn_type": "aws", "extra": extra}))
    (tmp_path / "orders.jsonl").write_text('{"id":1,"updated_at":"2024-05-02"}\n{"id":1,"updated_at":"2024-05-01"}\n')
    result = ingest(job | {"sink": job["sink"] | {"table": name}}, resolve=resolve)
    assert (result.rows_superseded, result.verified) == (1, True)
    assert read_texts(table) == [{"id": "1", "updated_at": '"2024-05-02"'}]
