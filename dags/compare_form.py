"""Compare any two sources from the trigger form. The defaults differ, so the task fails: open its report."""

from airflow.sdk import DAG, Param

from airflow_provider_megadiff.operators import CompareOperator

SOURCE = {
    "type": "string",
    "description": 'A path, a URL, or JSON: {"type": "postgres", "conn_id": "warehouse", "table": "orders"}',
    "not": {  # Airflow shows a run's form to every viewer
        "description": "A password belongs in a connection. Give its conn_id.",
        "pattern": r'(?i)://[^/\s]*:[^\s"]*@|[?&;"][\w-]*(password|pwd|secret|token|signature)\w*("\s*:|=)',
    },
}
PATHS = {"type": ["array", "null"], "items": {"type": "string"}, "description": "One path on each line."}
SHARE = {  # text, because a field for numbers would turn 5% into its maximum
    "type": ["string", "number", "null"],
    "description": "Such as 5% or 0.05.",
    "pattern": r"^\s*(0|0?\.\d+|(100|\d\d?(\.\d+)?)\s*%)\s*$",
    "minimum": 0,
    "exclusiveMaximum": 1,
}
FORM = {
    "left": Param("data/orders.json", title="Left source", **SOURCE),
    "right": Param("data/orders_replica.jsonl", title="Right source", **SOURCE),
    "key_paths": Param(["id"], title="Keys", **PATHS),
    "ignore": Param(None, title="Ignored paths", **PATHS),
    "max_rows": Param(None, type=["integer", "null"], minimum=0, title="Differing rows allowed"),
    "max_share": Param(None, title="Differing share allowed", **SHARE),
}

with DAG(
    "compare_form",
    description="Compare any two sources from a form",
    tags=["megadiff"],
    doc_md=__doc__,
    params=FORM,
    render_template_as_native_obj=True,
):
    CompareOperator(
        task_id="compare",
        left="{{ params.left }}",
        right="{{ params.right }}",
        keys="{{ params.key_paths and params.key_paths | map('trim') | select | list }}",  # without blank lines
        ignore="{{ params.ignore and params.ignore | map('trim') | select | list }}",
        max_differing_rows="{{ params.max_rows }}",
        max_differing_share="{{ params.max_share }}",
    )
