"""Run a DIL job file unchanged. Its asset event starts a second DAG, which checks the dataset that it wrote."""

from airflow.sdk import DAG, Asset

from airflow_provider_megadiff.operators import CompareOperator, IngestOperator

REVIEWS = Asset("reviews")

with DAG("dil_job", description="Run a DIL job file", tags=["megadiff"], doc_md=__doc__):
    IngestOperator(
        task_id="load",
        job="jobs/reviews.pull",
        sink={"path": "s3://lake/reviews", "conn_id": "aws"},
        outlets=[REVIEWS],
    )

with DAG(
    "dil_job_check",
    description="Verify what dil_job wrote",
    tags=["megadiff"],
    doc_md=__doc__,
    schedule=[REVIEWS],
    is_paused_upon_creation=False,
):
    CompareOperator(
        task_id="check",
        left="data/reviews.csv",
        right={"type": "dataset", "path": "{{ inlet_events[inlets[0]][-1].extra.path }}", "conn_id": "aws"},
        ignore=["sku"],
        rules=[{"path": "posted", "as": "timestamp", "unit": "ms"}],  # DIL writes epoch milliseconds
        inlets=[REVIEWS],
    )
