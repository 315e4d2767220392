"""Run each step as its own task. The datasets between them are not encrypted, so a teardown removes them."""

from airflow.sdk import DAG

from airflow_provider_megadiff.operators import (
    CleanupOperator,
    CompareOperator,
    EncryptOperator,
    IngestOperator,
    TagOperator,
    TransformOperator,
)

CUSTOMERS = {"type": "csv", "path": "data/customers.csv", "protect": ["name", "email", "phone"]}

with DAG(
    "encrypt_chain",
    description="Encrypt a file, one task for each step",
    tags=["megadiff"],
    doc_md=__doc__,
    default_args={"keyring": {"conn_id": "keyring"}},
):
    ingest = IngestOperator(task_id="ingest", source=CUSTOMERS)
    transform = TransformOperator(
        task_id="transform",
        source=ingest.output,
        steps=[{"type": "cast", "columns": {"id": "long", "signed_up": "date", "updated_at": "timestamp"}}],
    )
    tag = TagOperator(task_id="tag", source=transform.output, primary_key=["id"], delta=["updated_at"])
    encrypt = EncryptOperator(
        task_id="encrypt",
        source=tag.output,
        fields=CUSTOMERS["protect"],
        sink={"type": "avro", "path": "s3://lake/customers", "conn_id": "aws"},
    )
    CompareOperator(task_id="compare", left=CUSTOMERS, right=encrypt.output)
    encrypt >> CleanupOperator(task_id="cleanup").as_teardown(setups=[ingest, transform, tag])
