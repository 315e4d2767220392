import json

import yaml

from airflow_provider_megadiff import compare
from airflow_provider_megadiff.hooks import resolve
from tests.support.docs import blocks
from tests.support.dynamodb import create_table
from tests.support.postgres import execute
from tests.support.reading import WITH_SERVERS, read_texts
from tests.support.transcripts import run_transcripts

pytestmark = WITH_SERVERS


def test_the_examples_run(postgres, moto, monkeypatch):
    create_table(moto, "orders", [{"id": 1, "status": "open"}, {"id": 2, "status": "paid"}])
    execute(postgres, "CREATE TABLE orders (id, status) AS VALUES (1, 'open'), (2, 'paid')")
    aws = {"conn_type": "aws", "extra": {"endpoint_url": moto, "region_name": "us-east-1"}}
    monkeypatch.setenv("AIRFLOW_CONN_AWS_DEFAULT", json.dumps(aws))
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", postgres)
    monkeypatch.setenv("AIRFLOW_CONN_REPLICA", postgres)
    assert run_transcripts("docs/databases.md") == [0]
    job, *sources = map(yaml.safe_load, blocks("docs/databases.md", "yaml"))
    assert compare(job=job, resolve=resolve).summary.equal == 2
    assert [read_texts(source, resolve) for source in sources] == [[{"id": "1", "status": '"open"'}]] * 3
    for code in blocks("docs/databases.md", "python"):
        exec(code, {})
