"""What mapped tasks need beyond the others."""

import os
from collections.abc import Iterable
from typing import Any

from airflow.sdk import Context
from airflow.sdk.definitions.mappedoperator import MappedOperator, OperatorPartial

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.operators.arguments import refuse_literal_secrets
from airflow_provider_megadiff.operators.settings import Place
from airflow_provider_megadiff.spec.base import is_url

_CLAIM_KEY = "writes"


class CheckedPartial(OperatorPartial):
    """Airflow stores a mapped task's arguments long before the constructor sees them."""

    __slots__ = ()

    def expand(self, **mapped_kwargs: Any) -> MappedOperator:
        self._check([mapped_kwargs])
        return super().expand(**mapped_kwargs)

    def expand_kwargs(self, kwargs: Any, *, strict: bool = True) -> MappedOperator:
        self._check(kwargs if isinstance(kwargs, list | tuple) else [])
        return super().expand_kwargs(kwargs, strict=strict)

    def _check(self, mapped: Iterable[object]) -> None:
        self._expand_called = True  # or Airflow adds a warning that the task was never mapped
        for arguments in (self.kwargs, *mapped):
            if isinstance(arguments, dict):
                for name in arguments.keys() & self.operator_class.template_fields:
                    refuse_literal_secrets(name, arguments[name])


def map_index(context: Context) -> int:
    """-1 for a task that is not mapped."""
    index = context["ti"].map_index
    return -1 if index is None else index


def claim(context: Context, *places: Place) -> None:
    """Refuse a folder that another instance of this mapped task writes: each would succeed, and one would be kept.

    Each tells before it looks, so of two that start together, at least one sees the other.
    """
    task, index = context["ti"], map_index(context)
    if index < 0 or not places:
        return
    mine = [[path.rstrip("/") if is_url(path) else os.path.realpath(path), conn_id] for path, conn_id in places]
    task.xcom_push(_CLAIM_KEY, {"map_index": index, "places": mine})
    told = task.xcom_pull(task_ids=task.task_id, key=_CLAIM_KEY)
    rivals = {
        other["map_index"]: place[0]
        for other in (told if isinstance(told, list) else [told])
        for place in other["places"]
        if place in mine and other["map_index"] != index
    }
    if not rivals:
        return
    states = task.get_task_states(task.dag_id, task_ids=[task.task_id], run_ids=[task.run_id])[task.run_id]
    for rival, path in rivals.items():
        # A cleared task keeps its XComs until it starts again.
        if states.get(f"{task.task_id}_{rival}") in ("running", "success", "failed"):
            raise JobError(
                f"Map index {rival} of this task also writes to {path}, and one would replace the other. "
                "Give each a path of its own, with expand_kwargs or {{ ti.map_index }}."
            )
