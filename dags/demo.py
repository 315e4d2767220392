"""Load a nested JSON export and a CSV file as encrypted Avro, verify the copies, and check a drifted replica."""

from airflow.sdk import DAG

from airflow_provider_megadiff.operators import CompareOperator, IngestOperator

FOLDER = "{{ var.value.demo_folder }}"
KEYRING = {"conn_id": "keyring"}
TAG = {"type": "tag", "primary_key": ["id"], "delta": ["updated_at"]}
SHOP = {"name": "shop", "type": "regexp", "source": "url", "format": "//([^/]+)"}

with DAG(
    "demo",
    description="Load, encrypt and verify two files",
    tags=["megadiff"],
    doc_md=__doc__,
    default_args={"keyring": KEYRING},
):
    orders = IngestOperator(
        task_id="load_orders",
        source="data/orders.json",
        steps=[
            {"type": "cast", "columns": {"id": "long", "total": "decimal(12,2)", "updated_at": "timestamp"}},
            {"type": "derive", "fields": [SHOP]},
            TAG,
            {"type": "encrypt", "fields": ["customer.email", "shipping.street"], "keyring": KEYRING},
        ],
        sink={"type": "avro", "path": f"{FOLDER}/orders"},
    )
    customers = IngestOperator(
        task_id="load_customers",
        source="data/customers.csv",
        steps=[
            {"type": "cast", "columns": {"id": "long", "credit_limit": "decimal(9,2)", "updated_at": "timestamp"}},
            TAG,
            {"type": "encrypt", "fields": ["name", "email", "phone"], "keyring": KEYRING},
        ],
        sink={"type": "avro", "path": f"{FOLDER}/customers"},
    )
    CompareOperator(
        task_id="orders_against_source",
        left="data/orders.json",
        right=orders.output,
        ignore=["shop"],
        out=f"{FOLDER}/reports/orders",
    )
    CompareOperator(
        task_id="customers_against_source",
        left="data/customers.csv",
        right=customers.output,
        out=f"{FOLDER}/reports/customers",
    )
    CompareOperator(
        task_id="orders_against_replica",
        left=orders.output,
        right="data/orders_replica.jsonl",
        ignore=["shop"],
        out=f"{FOLDER}/reports/replica",
        fail_on_difference=False,
    )
