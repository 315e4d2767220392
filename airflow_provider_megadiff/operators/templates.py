"""Explain a template that has no value, which Jinja reports in its own terms."""

from airflow.sdk import Context
from jinja2 import UndefinedError

from airflow_provider_megadiff.operators.arguments import ArgumentError

_DATE_VARIABLES = ("'data_interval_", "'logical_date'", "'ds'", "'ds_nodash'", "'ts'", "'ts_nodash")


def explain_undefined(name: str, error: UndefinedError, context: Context) -> ArgumentError:
    """Build the error for an argument whose template names something that this run lacks. A retry cannot help."""
    cause = str(error)
    if cause.startswith(_DATE_VARIABLES) and not context.get("logical_date"):
        return ArgumentError(
            f"{name}: this run has no logical date, so {cause}. Trigger the DAG with a logical date, or backfill it."
        )
    if "InletEventsAccessor" in cause:
        return ArgumentError(
            f"{name}: the asset that this task reads has no such event yet. First run the DAG that updates the asset."
        )
    return ArgumentError(f"{name}: its template cannot be filled in: {cause}. Correct the name, or give it a value.")
