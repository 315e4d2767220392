"""A real local SparkSession on loopback, with a Hive catalogue and a Spark Connect server."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from tempfile import TemporaryFile
from unittest import mock

from tests.support.docs import ROOT
from tests.support.postgres import free_port
from tests.support.servers import check_allowed

LOOPBACK = {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1", "spark.ui.enabled": "false"}
# Executors import the tests' own functions from the root of the checkout.
ENVIRONMENT = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable, "PYTHONPATH": str(ROOT)}
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


@contextmanager
def local_session(folder):
    """Its time zone is not UTC, which nothing may depend on. Its event log is in `folder`/events."""
    from pyspark.sql import SparkSession

    check_allowed("Spark")
    (folder / "events").mkdir()
    conf = LOOPBACK | {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(free_port()),
        "spark.driver.extraJavaOptions": f"{QUICK_JVM} -Dderby.stream.error.file={folder}/derby.log",
        "spark.eventLog.compress": "false",
        "spark.eventLog.dir": str(folder / "events"),
        "spark.eventLog.enabled": "true",
        "spark.hadoop.javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
        "spark.local.dir": str(folder / "local"),
        "spark.log.level": "OFF",
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.sql.session.timeZone": "America/New_York",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.ui.showConsoleProgress": "false",
    }
    with mock.patch.dict(os.environ, ENVIRONMENT):
        session = SparkSession.builder.master("local[2]").config(map=conf).enableHiveSupport().getOrCreate()
    try:
        yield session
    finally:
        session.stop()


def run_driver(arguments, folder, environment, seconds=600):
    """Run Python in a process group that ends with it, and without pipes, which a surviving JVM would hold open."""
    check_allowed("Spark")
    with TemporaryFile("w+") as stdout, TemporaryFile("w+") as stderr:
        driver = subprocess.Popen(
            [sys.executable, "-X", "faulthandler", *arguments],
            cwd=folder,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        try:
            driver.wait(seconds)
        except subprocess.TimeoutExpired:
            driver.send_signal(signal.SIGABRT)  # it then prints where each thread is stuck
            driver.wait(30)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(driver.pid, signal.SIGTERM)  # on which a JVM removes its temporary folders
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(arguments, driver.returncode, stdout.read(), stderr.read())


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def connect_url(session):
    return f"sc://127.0.0.1:{session.conf.get('spark.connect.grpc.binding.port')}"
