"""Move a DynamoDB single-table design into three PostgreSQL tables, and prove each with the steps that loaded it."""

from airflow.sdk import DAG, TaskGroup

from airflow_provider_megadiff.operators import CompareOperator, IngestOperator

SHOP = {"type": "dynamodb", "conn_id": "aws", "table": "shop"}
IS_ORDER = {"type": "filter", "where": "starts_with(SK, 'ORDER#')"}
CUSTOMER_ID = {"name": "customer_id", "sql": "split_part(PK, '#', 2)", "type": "long"}
ORDER_ID = {"name": "order_id", "sql": "split_part(SK, '#', 2)", "type": "long"}
STEPS = {
    "customers": [
        {"type": "filter", "where": "SK = 'PROFILE'"},
        {"type": "derive", "fields": [CUSTOMER_ID]},
        {"type": "cast", "columns": {"signed_up": "date", "credit_limit": "decimal(9,2)"}},
        {"type": "select", "columns": ["customer_id", "name", "email", "city", "signed_up", "credit_limit"]},
        {"type": "tag", "primary_key": ["customer_id"]},
    ],
    "orders": [
        IS_ORDER,
        {"type": "derive", "fields": [ORDER_ID, CUSTOMER_ID]},
        {"type": "cast", "columns": {"total": "decimal(12,2)", "updated_at": "timestamp"}},
        {"type": "select", "columns": ["order_id", "customer_id", "status", "shipping", "total", "updated_at"]},
        {"type": "tag", "primary_key": ["order_id"]},
    ],
    "order_lines": [
        IS_ORDER,
        {"type": "explode", "field": "items", "position": "line_no"},
        {
            "type": "derive",
            "fields": [
                ORDER_ID,
                {"name": "sku", "source": "items.sku"},
                {"name": "quantity", "source": "items.quantity", "type": "int"},
                {"name": "amount", "sql": "items.quantity * items.price", "type": "decimal(12,2)"},
            ],
        },
        {"type": "select", "columns": ["order_id", "line_no", "sku", "quantity", "amount"]},
        {"type": "tag", "primary_key": ["order_id", "line_no"]},
    ],
}

with DAG(
    "single_table",
    description="Load one DynamoDB table into three PostgreSQL tables, and prove each",
    tags=["megadiff", "dynamodb", "postgres"],
    doc_md=__doc__,
):
    for table, steps in STEPS.items():
        source = SHOP | {"steps": steps}
        sink = {"type": "postgres", "conn_id": "warehouse", "table": f"shop.{table}", "mode": "replace"}
        with TaskGroup(table):
            load = IngestOperator(task_id="load", source=source, sink=sink)
            CompareOperator(task_id="prove", left=source, right=load.output)
