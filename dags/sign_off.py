"""Sign off a whole schema in one task. In the sample data `orders` has drifted, so it fails: open its report."""

from airflow.sdk import DAG

from airflow_provider_megadiff.operators import ReconcileOperator

with DAG("sign_off", description="Reconcile every table of a migration", tags=["megadiff"], doc_md=__doc__):
    ReconcileOperator(
        task_id="reconcile",
        left={"type": "dynamodb", "conn_id": "aws"},
        right={"type": "sql", "conn_id": "warehouse", "schema": "public"},
        exclude=["shop", "shipment*"],  # these belong to other examples
        fail_on_structure=True,
    )
