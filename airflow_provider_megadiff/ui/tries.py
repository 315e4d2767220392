"""Find the tries of tasks in Airflow's database, with the records that they left in XCom."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from airflow.models.taskinstancehistory import TaskInstanceHistory
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from pydantic import ValidationError
from sqlalchemy import and_, func, select

from airflow_provider_megadiff.operators.links import ReportLink
from airflow_provider_megadiff.operators.reporting import RECORD_KEY
from airflow_provider_megadiff.spec.history import Result, TryRecord

_RUN_TIME = func.coalesce(DagRun.logical_date, DagRun.run_after)
_IS_OURS = XComModel.key.in_([RECORD_KEY, ReportLink().xcom_key])
"""Release 0.1.0 left only the link. Unlike an operator's name, a key has an index, and is the same for subclasses."""
_STATUS_BY_STATE = {
    "success": "unknown",
    "failed": "failed",
    "running": "running",
    "skipped": "not_run",
    "removed": "not_run",
    "upstream_failed": "not_run",
}


@dataclass(slots=True)
class Try:
    """One try of a task instance. The current one may not have started."""

    id: UUID
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    number: int
    state: str | None
    operator: str | None
    label: str | None
    run_time: datetime
    started_at: datetime | None
    ended_at: datetime | None
    record: TryRecord | None = None

    @property
    def result(self) -> Result | None:
        """The verdict and the counts, if the try reached a verdict."""
        return self.record.result if self.record and self.record.result.outcome != "error" else None

    @property
    def status(self) -> str:
        """The recorded outcome, or else what Airflow's state tells."""
        return self.record.result.outcome if self.record else _STATUS_BY_STATE.get(self.state or "", "waiting")

    @property
    def has_ended(self) -> bool:
        """Whether the try ran to its end, with or without a verdict."""
        return self.record is not None or self.state in ("success", "failed")

    @property
    def task_name(self) -> str:
        """The task's id, with the name or number of its map index."""
        return self.task_id if self.map_index < 0 else f"{self.task_id} [{self.label or self.map_index}]"


def list_tasks(**identity: str) -> list[tuple[str, str]]:
    """List the DAG id and task id of each comparison and reconciliation that has run, in order."""
    query = select(XComModel.dag_id, XComModel.task_id).where(_IS_OURS).filter_by(**identity).distinct()
    with create_session(scoped=False) as session:
        return sorted((dag_id, task_id) for dag_id, task_id in session.execute(query))


def list_current_tries(dag_id: str, task_id: str, **identity: object) -> list[Try]:
    """List the current try of a task in each run, oldest run first. `identity` may give `run_id` and `map_index`."""
    return _fetch_tries(_select_current(dag_id=dag_id, task_id=task_id, **identity))


def list_recent_tries(dag_id: str, task_id: str, runs: int) -> list[Try]:
    """List the current tries of a task, and of all its map indexes, in its latest runs."""
    latest = (
        select(DagRun.run_id)
        .join(DagRun.task_instances)
        .where(TaskInstance.dag_id == dag_id, TaskInstance.task_id == task_id, TaskInstance.map_index <= 0)
        .order_by(_RUN_TIME.desc())
        .limit(runs)
    )
    with create_session(scoped=False) as session:
        run_ids = session.scalars(latest).all()
    return _fetch_tries(_select_current(dag_id=dag_id, task_id=task_id).where(TaskInstance.run_id.in_(run_ids)))


def list_earlier_tries(current: Sequence[Try]) -> list[Try]:
    """List the tries that came before these, which are all of one task and map index, in order."""
    if not current:
        return []
    first = current[0]
    query = _select_tries(TaskInstanceHistory, dag_id=first.dag_id, task_id=first.task_id, map_index=first.map_index)
    query = query.where(TaskInstanceHistory.run_id.in_([attempt.run_id for attempt in current]))
    return _fetch_tries(query.where(TaskInstanceHistory.try_number > 0))


def list_all_tries(dag_id: str, run_id: str, task_id: str, map_index: int) -> list[Try]:
    """List the tries of a task instance. The last is the current one."""
    current = list_current_tries(dag_id, task_id, run_id=run_id, map_index=map_index)
    earlier = list_earlier_tries(current)
    for attempt in current:  # Airflow counts a try only once it is scheduled
        attempt.number = max(attempt.number, earlier[-1].number + 1 if earlier else 1)
    return earlier + current


def find_try(dag_id: str, try_id: UUID) -> Try | None:
    """Find a current or an earlier try by its id, in this DAG only."""
    found = _fetch_tries(_select_current(dag_id=dag_id, id=try_id)) or _fetch_tries(
        _select_tries(TaskInstanceHistory, dag_id=dag_id, task_instance_id=try_id)
    )
    return found[0] if found else None


def _select_tries(table: Any, **identity: object) -> Any:
    """Select the fields of `Try`, in their order, from the table of current tries or that of earlier ones."""
    try_id, label = (
        (table.id, table._rendered_map_index)
        if table is TaskInstance
        else (table.task_instance_id, table.rendered_map_index)
    )
    return (
        select(try_id, table.dag_id, table.run_id, table.task_id, table.map_index, table.try_number, table.state)
        .add_columns(table.operator, label, _RUN_TIME, table.start_date, table.end_date)
        .join_from(table, DagRun, and_(DagRun.dag_id == table.dag_id, DagRun.run_id == table.run_id))
        .where(*(getattr(table, name) == value for name, value in identity.items()))
        .order_by(_RUN_TIME, DagRun.id, table.try_number)
    )


def _select_current(**identity: object) -> Any:
    is_its_record = and_(
        XComModel.dag_run_id == DagRun.id,
        XComModel.task_id == TaskInstance.task_id,
        XComModel.map_index == TaskInstance.map_index,
        XComModel.key == RECORD_KEY,
    )
    return _select_tries(TaskInstance, **identity).add_columns(XComModel.value).outerjoin(XComModel, is_its_record)


def _fetch_tries(query: Any) -> list[Try]:
    with create_session(scoped=False) as session:
        tries = [Try(*row) for row in session.execute(query)]
    for attempt in tries:
        attempt.record = _parse_record(attempt.record, attempt.id)
    return tries


def _parse_record(value: object, try_id: UUID) -> TryRecord | None:
    """Parse an XCom. A cleared task still has its last try's, and another XCom backend leaves only a reference."""
    try:
        record = TryRecord.model_validate(value)
    except ValidationError:
        return None
    return record if record.try_id == try_id else None
