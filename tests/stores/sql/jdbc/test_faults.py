import subprocess
import sys

import pytest

from airflow_provider_megadiff.errors import JobError, TransientError
from airflow_provider_megadiff.spec.registry import literal_secrets, parse_source
from tests.support.jdbc import JARS, database, execute_jdbc
from tests.support.postgres import free_port
from tests.support.reading import WITH_SERVERS, read_texts

pytestmark = WITH_SERVERS


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"password": "wr0ng-word"}, "Wrong user name or password"),
        ({"url": "jdbc:h2:mem:tests;PASSWORD=wr0ng-word", "password": None}, "Wrong user name or password"),
        (
            {"url": "jdbc:h2:mem:tests;PASSWORD=wr0ng-word;OOPS", "password": None},
            "URL format error.*Check the connection",
        ),
        ({"url": "jdbc:other://user:wr0ng-word@db"}, "no JDBC driver accepts the URL"),
        ({"url": "mysql://user:wr0ng-word@db"}, "must start with jdbc:"),
        ({"type": "postgres", "jars": None}, "Give the source the type 'jdbc'"),
        ({"driver": "org.h2.Drover"}, "cannot be loaded.*org.h2.Drover"),
        ({"jars": "h3.jar"}, "there is no file h3.jar"),
        ({"iam_region": "eu-west-1"}, "works only with PostgreSQL"),
        ({"partitions": 2}, "needs a 'partition_column'"),
    ],
)
def test_a_wrong_job_shows_no_password(settings, message):
    execute_jdbc(database("h2"))
    source = {name: value for name, value in (database("h2") | settings).items() if value} | {"query": "SELECT 1"}
    with pytest.raises(JobError, match=message) as raised:
        read_texts(source)
    assert "wr0ng" not in f"{raised.value}{parse_source(source)!r}"
    assert literal_secrets([source])


def test_a_closed_port_is_a_passing_fault():
    url = f"jdbc:postgresql://127.0.0.1:{free_port()}/x?loadBalanceHosts=false"
    with pytest.raises(TransientError, match="attempt 6"):
        read_texts({"type": "jdbc", "url": url, "jars": JARS["postgresql"], "table": "t"})


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120, check=False)


def test_a_jvm_started_on_another_thread_lets_the_process_end():
    source = database("h2") | {"query": "SELECT 1 n"}
    done = run_python(
        "import threading; from tests.support.reading import read_texts;"
        f"thread = threading.Thread(target=lambda: print(read_texts({source}))); thread.start(); thread.join()"
    )
    assert (done.returncode, done.stdout) == (0, "[{'N': '1'}]\n")


def test_a_missing_extra_is_named():
    done = run_python("import sys; sys.modules['jpype'] = None; import airflow_provider_megadiff.stores.sql.jdbc.table")
    assert "airflow-provider-megadiff[jdbc]" in done.stderr
