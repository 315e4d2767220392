"""Merge each day's events into a table of every shipment's latest state. Days can be backfilled in any order."""

from datetime import datetime, timedelta

from airflow.sdk import DAG, CronDataIntervalTimetable

from airflow_provider_megadiff.operators import IngestOperator

DAY = {"field": "updated_at", "start": "{{ data_interval_start }}", "end": "{{ data_interval_end }}"}

with DAG(
    "daily_merge",
    description="Merge each day's shipment events into a PostgreSQL table",
    tags=["megadiff", "postgres"],
    doc_md=__doc__,
    schedule=CronDataIntervalTimetable("@daily", timezone="UTC"),
    start_date=datetime(2026, 1, 1),
    default_args={"retries": 2, "retry_delay": timedelta(seconds=20)},
):
    IngestOperator(
        task_id="merge",
        source={"type": "postgres", "conn_id": "warehouse", "table": "shipment_events", "window": DAY},
        steps=[{"type": "tag", "primary_key": ["shipment_id"], "delta": ["updated_at"]}],
        sink={"type": "postgres", "conn_id": "warehouse", "table": "shipments", "mode": "merge"},
    )
