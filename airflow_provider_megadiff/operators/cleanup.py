"""The operator that removes the temporary datasets of a chain of tasks."""

import os
from contextlib import suppress

from airflow.sdk import BaseOperator, Context

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.hooks import resolve
from airflow_provider_megadiff.operators.base import JobOperator, without_retry
from airflow_provider_megadiff.operators.mapping import map_index
from airflow_provider_megadiff.operators.settings import work_location


class CleanupOperator(BaseOperator):
    """Remove the datasets that upstream tasks wrote without a `sink` in this DAG run. Reports are kept.

    Make it a teardown, so that it also runs after a failure, and does not hide that failure.
    """

    ui_color = JobOperator.ui_color

    def execute(self, context: Context) -> None:
        """Remove each upstream task's dataset from the work folder."""
        from airflow_provider_megadiff.fs.paths import locate

        run, group = (context["ti"].dag_id, context["ti"].run_id), self.get_closest_mapped_task_group()
        with without_retry():
            if not self.upstream_task_ids:
                raise JobError("No task is upstream of this one, so it removes nothing. Put it at the end of a chain.")
            for task in self.get_flat_relatives(upstream=True):
                # The other instances of a mapped task group may still be running.
                index = map_index(context) if task.get_closest_mapped_task_group() is group else -1
                folder = locate(*work_location("datasets", *run, task.task_id, index), resolve)
                if folder.exists():
                    folder.remove()
                    self.log.info("Removed %s", folder)
        if folder.is_local:
            with suppress(OSError):  # another chain still uses it
                os.rmdir(work_location("datasets", *run).path)
