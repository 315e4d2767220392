from airflow.sdk import DAG

from airflow_provider_megadiff.operators import CompareOperator, IngestOperator

with DAG("quickstart", description="Load a JSON export and verify the copy", tags=["megadiff"]):
    load = IngestOperator(
        task_id="load",
        source="data/orders.json",
        steps=[
            {"type": "cast", "columns": {"total": "decimal(12,2)", "updated_at": "timestamp"}},
            {"type": "tag", "primary_key": ["id"], "delta": ["updated_at"]},
        ],
    )
    CompareOperator(task_id="prove", left="data/orders.json", right=load.output)
