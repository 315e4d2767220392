"""Check a migration table by table. In the sample data `orders` has drifted, so that task fails: open its report."""

from airflow.sdk import DAG

from airflow_provider_megadiff.operators import CompareOperator

KEYS = {"customers": "id", "orders": "id", "products": "sku"}

with DAG("dynamodb_vs_postgres", description="Check a migration table by table", tags=["megadiff"], doc_md=__doc__):
    CompareOperator.partial(task_id="compare", map_index_template="{{ task.left.table }}").expand_kwargs(
        [
            {
                "left": {"type": "dynamodb", "conn_id": "aws", "table": table},
                "right": {"type": "postgres", "conn_id": "warehouse", "table": table},
                "keys": [key],
            }
            for table, key in KEYS.items()
        ]
    )
