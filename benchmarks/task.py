"""Run `CompareOperator` as a task's process would, and print its summary with the seconds that it took.

The clock starts once Airflow is imported. It covers importing the operator, and `execute`.
"""

import json
import sys
import time
from datetime import UTC, datetime
from importlib import import_module
from types import SimpleNamespace
from typing import Any
from uuid import uuid4


def _build_context() -> Any:
    """Stand in for what Airflow's API server would say about the task. XComs go nowhere."""
    names = {"dag_id": "benchmark", "run_id": "run", "task_id": "compare", "map_index": -1, "rendered_map_index": None}
    task = SimpleNamespace(id=uuid4(), xcom_push=lambda key, value: None, **names)
    return {"ti": task, "dag_run": SimpleNamespace(logical_date=None, run_after=datetime.now(UTC))}


def _compare(left: str, right: str, key: str, out: str) -> dict[str, Any]:
    from airflow_provider_megadiff.operators import CompareOperator

    operator = CompareOperator(task_id="compare", left=left, right=right, keys=[key], out=out, fail_on_difference=False)
    return operator.execute(_build_context())


if __name__ == "__main__":
    import_module("airflow.sdk.execution_time.task_runner")
    start = time.perf_counter()
    summary = _compare(*sys.argv[1:])
    print("\n" + json.dumps(summary | {"seconds": time.perf_counter() - start}))
