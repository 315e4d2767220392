"""Copy each day's shipment events from PostgreSQL to S3, verify the copy, and keep each shipment's latest event."""

from datetime import datetime, timedelta

from airflow.sdk import DAG, Asset, CronDataIntervalTimetable

from airflow_provider_megadiff.operators import CompactOperator, CompareOperator, IngestOperator

DAY = {"field": "updated_at", "start": "{{ data_interval_start }}", "end": "{{ data_interval_end }}"}
EVENTS = {"type": "postgres", "conn_id": "warehouse", "table": "shipment_events", "window": DAY}
UNCHECKED = "s3://lake/shipments/unchecked"
DAYS = "s3://lake/shipments/daily"

with DAG(
    "daily_load",
    description="Load, verify and merge each day",
    tags=["megadiff"],
    doc_md=__doc__,
    schedule=CronDataIntervalTimetable("@daily", timezone="UTC"),  # a plain "@daily" has intervals of zero length
    start_date=datetime(2026, 1, 1),
    default_args={"retries": 2, "retry_delay": timedelta(seconds=20)},
):
    load = IngestOperator(
        task_id="load",
        source=EVENTS,
        steps=[
            {"type": "validate", "min_rows": 1, "required": ["shipment_id", "status"]},
            {"type": "tag", "primary_key": ["shipment_id"], "delta": ["updated_at"]},
        ],
        sink={"type": "parquet", "path": UNCHECKED + "/{{ data_interval_start | ds }}", "conn_id": "aws"},
    )
    reconcile = CompareOperator(task_id="reconcile", left=EVENTS, right=load.output, keys=["shipment_id", "updated_at"])
    publish = IngestOperator(
        task_id="publish",
        source=load.output,
        sink={"type": "parquet", "path": DAYS + "/{{ data_interval_start | ds }}", "conn_id": "aws"},
        outlets=[Asset("shipments_daily")],
    )
    compact = CompactOperator(
        task_id="compact",
        sources={"type": "dataset", "path": DAYS + "/*", "conn_id": "aws"},
        sink={"type": "parquet", "path": "s3://lake/shipments/latest", "conn_id": "aws"},
        max_active_tis_per_dag=1,
    )
    reconcile >> publish >> compact
