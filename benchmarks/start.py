"""Workloads that measure start-up time."""

import sys
from collections.abc import Iterator

from benchmarks.harness import Contender, Setup, workload

_IMPORT = """
import json, sys, time
from airflow.sdk import DAG, BaseOperator

before, start = set(sys.modules), time.perf_counter()
from airflow_provider_megadiff.operators import CompareOperator, IngestOperator

heavy = {"boto3", "duckdb", "pyarrow", "pyspark"} & (set(sys.modules) - before)
print(json.dumps({"seconds": time.perf_counter() - start, "heavy": sorted(heavy)}))
"""


@workload("three-rows")
def three_rows(setup: Setup) -> Iterator[list[Contender]]:
    """Three rows of CSV against three of JSON, one of them changed."""
    left = setup.data("three.csv", lambda path: path.write_text("id,name\n1,a\n2,b\n3,c\n"))
    text = '[{"id": 1, "name": "a"}, {"id": 2, "name": "b"}, {"id": 3, "name": "x"}]'
    right = setup.data("three.json", lambda path: path.write_text(text))
    yield [setup.megadiff("compare", left, right, "--key", "id", expect={"equal": 2, "changed": 1}, limit=1)]


@workload("import")
def import_operators(setup: Setup) -> Iterator[list[Contender]]:
    """What importing the operators adds to importing DAG and BaseOperator from airflow.sdk."""
    home = f"AIRFLOW_HOME={setup.out}"
    yield [Contender("megadiff", ["/usr/bin/env", home, sys.executable, "-c", _IMPORT], {"heavy": []}, limit=0.15)]
