"""The engine that runs on Spark. Spark schedules and shuffles encrypted batches, and never sees a value or a type."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from airflow_provider_megadiff.engines.base import EngineHost
from airflow_provider_megadiff.errors import missing_extra
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.job import Job
from airflow_provider_megadiff.spec.spark import SparkEngine


@contextmanager
def start_spark(
    settings: Job, spec: SparkEngine, resolve: Resolver, monitor: Monitor, max_readers: int | None = None
) -> Iterator[EngineHost]:
    """Find or start the SparkSession that these settings ask for. PySpark is imported only now."""
    if not (find_spec("pyspark") and find_spec("pandas")):  # PySpark's Arrow functions insist on pandas
        raise missing_extra("spark", "The Spark engine")
    from airflow_provider_megadiff.engines.spark.engine import SparkHost
    from airflow_provider_megadiff.engines.spark.session import open_session

    monitor.begin("Starting Spark")
    with open_session(settings, spec, resolve) as session:
        yield SparkHost(session, settings, spec.partitions, max_readers)
