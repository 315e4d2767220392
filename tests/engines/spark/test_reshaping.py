"""The steps that reshape rows give on Spark what they give in this process."""

import sys
from importlib.util import module_from_spec, spec_from_file_location

from airflow_provider_megadiff import compare
from tests.support.ingest import derive

DAG_FILE = """
def rename(batch):
    return batch.rename_columns(_upper(batch.schema.names))

def _upper(names):
    return [name.upper() for name in names]
"""


def test_steps_and_a_function_from_a_dag_file(engine, jobs, monkeypatch):
    spec = spec_from_file_location("unusual_prefix_0_dag", jobs.file("dag.py", DAG_FILE))
    monkeypatch.setitem(sys.modules, spec.name, module := module_from_spec(spec))
    spec.loader.exec_module(module)
    rows = [{"id": n, "items": [{"price": 0.1}] * (n % 3)} for n in range(9)]
    steps = [
        {"type": "filter", "where": "id > 0"},
        {"type": "explode", "field": "items", "position": "n"},
        derive({"name": "total", "sql": "items.price * id"}),
        {"type": "hash", "fields": ["id"], "keyring": jobs.keyring},
        {"type": "select", "drop": ["items"]},
        module.rename,
    ]
    result = jobs.run(rows, *steps, engine=engine)
    assert {cause: found.rows for cause, found in result.skipped.items()} == {"empty_list": 2, "filter": 1}
    summary = compare(jobs.source(rows) | {"steps": steps}, result.dataset).summary
    assert (summary.verdict, summary.equal) == ("match", 9)
