"""Find a job's SparkSession, or start one. A session that was there before is left as it was."""

import logging
import os
import re
import shutil
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

from airflow_provider_megadiff.engines.spark.failures import first_line
from airflow_provider_megadiff.errors import JobError, TransientError, missing_extra
from airflow_provider_megadiff.spec.access import Resolver, access
from airflow_provider_megadiff.spec.job import Job
from airflow_provider_megadiff.spec.spark import SparkAccess, SparkEngine, SparkSource

_LOCAL = re.compile(r"local(\[.*\])?")
_DEFAULTS = {
    "spark.app.name": "megadiff",
    "spark.log.level": "OFF",  # a failure is reported in one line
    "spark.shuffle.compress": "false",  # ciphertext does not shrink
    "spark.shuffle.spill.compress": "false",
    # A lost executor then costs only its own tasks. The driver checks for itself that their rows came back.
    "spark.sql.shuffle.orderIndependentChecksum.enabled": "false",
    "spark.sql.shuffle.orderIndependentChecksum.enableFullRetryOnMismatch": "false",
    "spark.ui.showConsoleProgress": "false",
}
_LOCAL_DEFAULTS = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
}

_lock = threading.Lock()
_users: Counter[SparkSession] = Counter()
"""How many runs use the session that megadiff started. A process can have only one."""


def is_classic(session: SparkSession) -> bool:
    """Tell whether a session has its own JVM, as opposed to using Spark Connect."""
    return not type(session).__module__.startswith("pyspark.sql.connect")


def is_local(session: SparkSession) -> bool:
    """Tell whether a session's tasks run on this machine."""
    return is_classic(session) and bool(_LOCAL.fullmatch(session.sparkContext.master or ""))


@contextmanager
def open_session(job: Job, spec: SparkEngine, resolve: Resolver) -> Iterator[SparkSession]:
    """Yield the session that the job's settings or DataFrames name. Stop it afterwards only if megadiff started it."""
    # Batches never pass through pandas, so PySpark's warnings about its version do not apply.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    logging.getLogger("py4j").setLevel(logging.WARNING)  # at DEBUG it logs what it sends, and so the run's keys
    sources = _list_spark_sources(job)
    given = [source.session for source in sources if source.session is not None]
    given += [] if spec.session is None else [spec.session]
    if given:
        if any(session is not given[0] for session in given) or spec.master or spec.conn_id or spec.conf:
            raise JobError("A DataFrame runs in its own SparkSession. Use one session, and set only 'engine: spark'.")
        yield given[0]
        return
    master, conf = spec.master, spec.conf
    if spec.conn_id:
        connection = access(resolve, spec.conn_id, SparkAccess)
        master, conf = connection.master, connection.conf | conf
    hive = any(source.needs_catalog for source in sources)
    with (
        _connect(master, conf)
        if master and master.startswith("sc://")
        else _share_session(master, conf, hive) as session
    ):
        yield session


def _list_spark_sources(job: Job) -> list[SparkSource]:
    values = [each for _, value in job for each in (value if isinstance(value, tuple) else [value])]
    return [value for value in values if isinstance(value, SparkSource)]


@contextmanager
def _share_session(master: str | None, conf: dict[str, str], hive: bool) -> Iterator[SparkSession]:
    """Use this process's session, or start one, which stops when its last user ends."""
    wanted = conf | ({"spark.master": master} if master else {})
    with _lock:
        if (session := _find_running()) is None:
            session = _start(wanted, hive)
            _users[session] = 0
        elif other := [name for name, value in wanted.items() if session.conf.get(name, None) != value]:
            raise JobError(
                f"This process already has a SparkSession, with another {other[0]}, and megadiff does not reconfigure "
                "it. Stop that session, or set only 'engine: spark' to use it."
            )
        is_ours = session in _users
        if is_ours:
            _users[session] += 1
    try:
        yield session
    finally:
        if is_ours:
            with _lock:
                _users[session] -= 1
                if not _users[session]:
                    del _users[session]
                    session.stop()


def _find_running() -> SparkSession | None:
    if _users:
        return next(iter(_users))
    try:
        return SparkSession.active()
    except PySparkRuntimeError:
        return None


def _start(conf: dict[str, str], hive: bool) -> SparkSession:
    home = os.environ.get("JAVA_HOME")
    if not shutil.which(os.path.join(home, "bin", "java") if home else "java"):
        raise JobError("The Spark engine needs Java 17 or later. Install it, and put it on the PATH or in JAVA_HOME.")
    conf = {"spark.master": "local[*]"} | conf
    local = _LOCAL.fullmatch(conf["spark.master"])
    defaults = _DEFAULTS | (_LOCAL_DEFAULTS if local else {})
    settings: dict[str, Any] = defaults | ({"spark.sql.catalogImplementation": "hive"} if hive else {}) | conf
    try:
        session = SparkSession.builder.config(map=settings).getOrCreate()
    except Exception as error:
        cause = first_line(error)
        if "JAVA_GATEWAY_EXITED" in cause or "master" in cause.lower():
            raise JobError(
                f"Spark did not start: {cause} Check 'master' and 'conf', and that Java is version 17 or later."
            ) from None
        raise TransientError(f"Spark did not start: {cause} Check that the master can be reached.") from None
    # Unless spark-submit started this process, PySpark would take whichever python3 is on the PATH.
    if python := conf.get("spark.pyspark.python") or os.environ.get("PYSPARK_PYTHON") or (local and sys.executable):
        session.sparkContext.pythonExec = python
    return session


@contextmanager
def _connect(url: str, conf: dict[str, str]) -> Iterator[SparkSession]:
    """Connect to Spark Connect. The builder is avoided: it would make every later session of this process remote."""
    try:
        from pyspark.sql.connect.client.retries import DefaultPolicy
        from pyspark.sql.connect.session import SparkSession as RemoteSession
    except ImportError:
        raise missing_extra("spark-connect", "Spark Connect") from None
    address = url.partition("/;")[0]
    try:
        session = RemoteSession(url)
    except Exception:
        raise JobError(f"{address} is not a Spark Connect URL, such as sc://host:15002/;use_ssl=true.") from None
    try:
        default_policies = session.client.get_retry_policies()
        session.client.set_retry_policies([DefaultPolicy(max_retries=3)])  # the default waits for ten minutes
        try:
            session.conf.get("spark.sql.session.timeZone")
        except Exception:
            raise TransientError(f"Cannot reach Spark Connect at {address}. Check the address and the token.") from None
        session.client.set_retry_policies(default_policies)
        try:
            for name, value in conf.items():
                session.conf.set(name, value)
        except Exception:
            raise JobError(f"Spark Connect does not accept {name} from a client. Set it on the server.") from None
        yield cast(SparkSession, session)
    finally:
        session.stop()
