"""The engine that runs on Spark. Spark schedules and shuffles sealed batches, and never sees a value or a type."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec

from airflow_provider_megadiff.engines.base import Engine
from airflow_provider_megadiff.errors import missing_extra
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.redaction import Redactor
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.job import Job
from airflow_provider_megadiff.spec.spark import SparkEngine


@contextmanager
def start_spark(
    job: Job, spec: SparkEngine, resolve: Resolver, monitor: Monitor, redactor: Redactor
) -> Iterator[Engine]:
    if not (find_spec("pyspark") and find_spec("pandas")):  # PySpark's Arrow functions insist on pandas
        raise missing_extra("spark", "The Spark engine")
    from airflow_provider_megadiff.engines.spark.cluster import Cluster
    from airflow_provider_megadiff.engines.spark.engine import ClusterEngine
    from airflow_provider_megadiff.engines.spark.session import open_session

    monitor.begin("Starting Spark")
    with open_session(job, spec, resolve) as session, ExitStack() as cleanup:
        yield ClusterEngine(Cluster(session, job, monitor, cleanup, redactor), spec.partitions)
