"""Keep a copy of a table right: merge the day's changes, repair what no day's window shows, and prove the whole table.

A row that arrives late has a time in a day that is already loaded, and a deleted row has no time at all.
"""

from datetime import datetime, timedelta

from airflow.sdk import DAG, CronDataIntervalTimetable

from airflow_provider_megadiff.operators import CompareOperator, IngestOperator, RepairOperator

DAY = {"field": "updated_at", "start": "{{ data_interval_start }}", "end": "{{ data_interval_end }}"}
SOURCE = {"type": "postgres", "conn_id": "warehouse", "table": "customers"}
COPY = {"type": "postgres", "conn_id": "warehouse", "table": "shop.customers_copy"}

with DAG(
    "nightly_replica",
    description="Check a replica and repair it",
    tags=["megadiff"],
    doc_md=__doc__,
    schedule=CronDataIntervalTimetable("@daily", timezone="UTC"),
    start_date=datetime(2026, 1, 1),
    max_active_runs=1,
    default_args={"retries": 2, "retry_delay": timedelta(seconds=20)},
):
    load = IngestOperator(
        task_id="load",
        source=SOURCE | {"window": DAY},
        steps=[{"type": "tag", "primary_key": ["id"], "delta": ["updated_at"]}],
        sink=COPY | {"mode": "merge", "allow_empty": True},
    )
    repair = RepairOperator(
        task_id="repair",
        left=SOURCE,
        right=COPY,
        apply=True,
        delete=True,
        max_rows=1000,  # more than this is a fault that a person should look at
        fail_on_remaining=False,  # the next task decides, and has the report
    )
    prove = CompareOperator(task_id="prove", left=SOURCE, right=COPY, keys=["id"], recheck={"delay": 5})
    load >> repair >> prove
