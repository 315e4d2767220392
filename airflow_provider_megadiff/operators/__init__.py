"""Airflow operators. Importing them loads no engine and no driver."""

from airflow_provider_megadiff.operators.cleanup import CleanupOperator
from airflow_provider_megadiff.operators.compact import CompactOperator
from airflow_provider_megadiff.operators.compare import CompareOperator
from airflow_provider_megadiff.operators.ingest import IngestOperator, TransformOperator
from airflow_provider_megadiff.operators.reconcile import ReconcileOperator
from airflow_provider_megadiff.operators.repair import RepairOperator
from airflow_provider_megadiff.operators.steps import EncryptOperator, TagOperator, ValidateOperator

__all__ = [
    "CleanupOperator",
    "CompactOperator",
    "CompareOperator",
    "EncryptOperator",
    "IngestOperator",
    "ReconcileOperator",
    "RepairOperator",
    "TagOperator",
    "TransformOperator",
    "ValidateOperator",
]
