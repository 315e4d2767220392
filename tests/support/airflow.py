"""An Airflow on SQLite in a temporary folder, for this process. Import this before anything imports Airflow."""

import atexit
import functools
import os
import shutil
import signal
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from scripts.environment import ROOT, airflow_environment

HOME = Path(tempfile.mkdtemp(prefix="megadiff-airflow-"))
atexit.register(shutil.rmtree, HOME, ignore_errors=True)
for _name in [name for name in os.environ if name.startswith("AIRFLOW")]:
    del os.environ[_name]
os.environ.update({name: value for name, value in airflow_environment(HOME).items() if name.startswith("AIRFLOW")})

BUNDLE = "dags-folder"


@functools.cache
def database():
    """Create Airflow's tables, once."""
    from airflow import settings
    from airflow.dag_processing.bundles.manager import DagBundlesManager
    from airflow.utils.db import initdb

    assert str(HOME) in settings.SQL_ALCHEMY_CONN, "Airflow was imported before tests.support.airflow"
    initdb()
    DagBundlesManager().sync_bundles_to_db()


@functools.cache
def examples():
    """The DAGs in dags/, by id."""
    from airflow.dag_processing.dagbag import DagBag

    database()
    bag = DagBag(ROOT / "dags")
    assert not bag.import_errors
    return bag.dags


@dataclass
class Outcome:
    """A finished DAG run. A mapped task instance is named as in `compare[1]`."""

    run: object
    tasks: dict

    @property
    def state(self):
        return self.run.state

    @property
    def states(self):
        return {name: task.state for name, task in self.tasks.items()}

    def xcom(self, name, key="return_value"):
        task = self.tasks[name]
        return task.xcom_pull(task_ids=task.task_id, key=key, map_indexes=task.map_index)


def register(dag):
    """Make Airflow know a DAG that is not in dags/."""
    from airflow.models.serialized_dag import SerializedDagModel
    from airflow.serialization.definitions.dag import SerializedDAG
    from airflow.serialization.serialized_objects import DagSerialization, LazyDeserializedDAG
    from airflow.utils.session import create_session

    database()
    with create_session() as session:
        SerializedDAG.bulk_write_to_db(BUNDLE, None, [dag], session=session)
        SerializedDagModel.write_dag(LazyDeserializedDAG(data=DagSerialization.to_dict(dag)), BUNDLE, session=session)


@functools.cache
def _api_server():
    from airflow.api_fastapi.execution_api.app import InProcessExecutionAPI

    return InProcessExecutionAPI()


@contextmanager
def _task_runner():
    """Make up for two things that Airflow 3.2's `dag.test` lacks.

    It gives callbacks no exception, as a worker does, and it takes seconds to build an API server for each task.
    """
    from airflow.sdk.execution_time import supervisor, task_runner

    finalize = task_runner.finalize

    def finalize_with_exception(ti, state, context, log, error=None):
        context["exception"] = error
        return finalize(ti, state, context, log, error)

    with (
        mock.patch.object(task_runner, "finalize", finalize_with_exception),
        mock.patch.object(supervisor, "in_process_api_server", _api_server),
    ):
        yield


def run_dag(dag, **options):
    """Through `dag.test`, with no logical date unless one is given."""
    if dag.dag_id not in examples():
        register(dag)
    handler = signal.getsignal(signal.SIGTERM)
    try:  # each task leaves its variables behind, and a handler with which this process could not be stopped
        with mock.patch.dict(os.environ), _task_runner():
            run = dag.test(**{"logical_date": None} | options)
    finally:
        signal.signal(signal.SIGTERM, handler)
        if "run_conf" in options:  # Airflow leaves it in the DAG's params, where the next run would find it
            examples.cache_clear()
    tasks = run.get_task_instances()
    return Outcome(run, {task.task_id + (f"[{task.map_index}]" if task.map_index >= 0 else ""): task for task in tasks})


def asset_events(dag_id):
    """The URI and the extra of each event that the DAG's tasks gave, oldest first."""
    from airflow.models.asset import AssetEvent
    from airflow.utils.session import create_session
    from sqlalchemy import select

    with create_session() as session:
        events = session.scalars(select(AssetEvent).filter_by(source_dag_id=dag_id).order_by(AssetEvent.id))
        return [(event.uri, event.extra) for event in events]
