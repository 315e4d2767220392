import yaml

from airflow_provider_megadiff import ingest
from airflow_provider_megadiff.hooks import resolve
from tests.support.docs import blocks
from tests.support.postgres import execute

PAGE = "docs/loading.md"


def test_the_postgres_examples_run(postgres, name, tmp_path, monkeypatch):
    execute(postgres, f"CREATE DATABASE {name}")
    url = f"{postgres.rpartition('/')[0]}/{name}"
    execute(url, "CREATE SCHEMA sales")
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", url)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "orders.csv").write_text("id,amount,updated_at\n1,9.50,2024-05-02\n1,9.00,2024-05-01\n")
    (tmp_path / "visits.csv").write_text("visited_at\n2024-05-01T10:00:00Z\n2024-05-02T10:00:00Z\n")

    jobs = [job for job in map(yaml.safe_load, blocks(PAGE, "yaml")) if job["sink"]["type"] == "postgres"]
    for _ in range(2):
        results = [ingest(job, resolve=resolve) for job in jobs]
        assert [(own.rows_written, own.rows_superseded, own.verified) for own in results] == [
            (2, 1, True),
            (1, 0, True),
        ]
    assert execute(url, "SELECT amount::text, (SELECT count(*) FROM visits) FROM sales.orders") == [("9.50", 1)]
    exec(blocks(PAGE, "python")[0], {"url": url})
