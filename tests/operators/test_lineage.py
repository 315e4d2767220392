"""What OpenLineage's own extractor gets from the operators."""

import json

import pytest
from airflow.providers.openlineage.extractors.base import DefaultExtractor
from openlineage.client.serde import Serde

from airflow_provider_megadiff.operators import CompareOperator, ReconcileOperator, ValidateOperator
from airflow_provider_megadiff.operators.lineage import Lineage
from airflow_provider_megadiff.spec.registry import parse_source
from tests.support.airflow import run_dag
from tests.support.reconcile import make_shops

pytestmark = [pytest.mark.xdist_group("airflow"), pytest.mark.usefixtures("work")]


def results(dataset):
    checks = dataset["inputFacets"]["dataQualityAssertions"]["assertions"]
    return [(check["assertion"], check.get("column"), check["success"]) for check in checks]


def test_inputs_outputs_and_results_of_tasks_that_pass_and_fail(dag, jsonl, tmp_path):
    told = {}

    def extract(context):
        lineage = DefaultExtractor(context["task"]).extract_on_failure(context["ti"])
        told[context["ti"].task_id] = Serde.to_dict(lineage)

    options = {"on_success_callback": extract, "on_failure_callback": extract}
    left, right = jsonl("left", [{"id": 1, "v": 1}]), jsonl("right", [{"id": 1, "v": 2}, {"id": 2, "v": 2}])
    sink = {"type": "parquet", "path": str(tmp_path / "out")}
    ValidateOperator(task_id="valid", source=left, min_rows=1, sink=sink, **options)
    ValidateOperator(task_id="invalid", source=left, min_rows=2, **options)
    CompareOperator(task_id="compare", left=left, right=right, keys="id", **options)
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "log.csv").write_text("line,size\na,1\n")
    new = make_shops(tmp_path)[1]
    ReconcileOperator(task_id="reconcile", left=str(tmp_path / "old"), right=new, **options)
    run_dag(dag)

    [source], [output] = told["valid"]["inputs"], told["valid"]["outputs"]
    assert (source["namespace"], source["name"], output["name"]) == ("file", left, sink["path"])
    assert output["outputFacets"]["outputStatistics"]["rowCount"] == 1
    assert results(source) == [("megadiff_validate", None, True)]
    assert results(told["invalid"]["inputs"][0]) == [("megadiff_validate", None, False)]
    assert not told["invalid"]["outputs"]
    sides = told["compare"]["inputs"]
    assert [side["inputFacets"]["dataQualityMetrics"]["rowCount"] for side in sides] == [1, 2]
    assert results(sides[1]) == [("megadiff_compare", None, False), ("megadiff_column_equal", "v", False)]
    [table] = told["reconcile"]["inputs"]
    assert (table["name"], results(table)) == (str(tmp_path / "old" / "log.csv"), [("megadiff_compare", None, False)])


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("s3://lake/orders/", [("s3://lake", "orders")]),
        ({"type": "postgres", "conn_id": "shop", "table": "orders"}, [("postgres://db:5432", "shop.public.orders")]),
        ({"type": "jdbc", "url": "jdbc:postgresql://db/shop", "table": "a.b"}, [("postgres://db:5432", "shop.a.b")]),
        ({"type": "jdbc", "conn_id": "legacy", "table": "dbo.t"}, [("sqlserver://old:1433", "dbo.t")]),
        ({"type": "dynamodb", "conn_id": "aws", "table": "orders"}, [("dynamodb://aws", "orders")]),
        ({"type": "postgres", "conn_id": "shop", "query": "select 1"}, []),
    ],
)
def test_dataset_names(source, names, monkeypatch):
    legacy = {"conn_type": "jdbc", "host": "jdbc:sqlserver://old:1433;password=hunter22"}
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", "postgres://ann:hunter22@db/shop")
    monkeypatch.setenv("AIRFLOW_CONN_LEGACY", json.dumps(legacy))
    assert [(found.namespace, found.name) for found in Lineage([parse_source(source)]).facets().inputs] == names


@pytest.mark.parametrize(
    ("url", "names"),
    [
        ("jdbc:db2://old:50000/shop:password=hunter22;", [("db2://old:50000", "shop.t")]),
        ("jdbc:teradata://old/user=ann,password=hunter22", [("teradata://old", "t")]),
        ("jdbc:sqlserver://old;user=ann;password=x@hunter22", [("sqlserver://old", "t")]),
        ("jdbc:mysql://ann:hunter22@old/shop?ssl=true", [("mysql://old", "shop.t")]),
        ("jdbc:mysql://(host=old,password=hunter22)/shop", []),
        ("jdbc:mysql://ann:22/hunter@old/shop", []),
        ("jdbc:oracle:thin:ann/hunter22@//old:1521/shop", []),
    ],
)
def test_no_part_of_a_login_gets_into_a_name(url, names):
    source = parse_source({"type": "jdbc", "url": url, "table": "t"})
    assert [(found.namespace, found.name) for found in Lineage([source]).facets().inputs] == names
