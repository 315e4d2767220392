"""megadiff moves data and then proves that it arrived.

Each name is imported when it is first asked for, so that parsing a DAG file loads no Arrow, DuckDB or Spark.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from airflow_provider_megadiff.crypto.keyring import keygen as keygen
    from airflow_provider_megadiff.errors import (
        CancelledError as CancelledError,
        DataError as DataError,
        JobError as JobError,
        MegadiffError as MegadiffError,
        TransientError as TransientError,
        ValidationFailedError as ValidationFailedError,
    )
    from airflow_provider_megadiff.jobs.compact.run import compact as compact
    from airflow_provider_megadiff.jobs.compare.result import Comparison as Comparison
    from airflow_provider_megadiff.jobs.compare.run import compare as compare
    from airflow_provider_megadiff.jobs.compare.tables import ResultTable as ResultTable
    from airflow_provider_megadiff.jobs.compare.testing import assert_match as assert_match
    from airflow_provider_megadiff.jobs.ingest.run import IngestResult as IngestResult, ingest as ingest
    from airflow_provider_megadiff.jobs.show import all_strings as all_strings
    from airflow_provider_megadiff.monitor import Monitor as Monitor
    from airflow_provider_megadiff.spec.compact import CompactJob as CompactJob
    from airflow_provider_megadiff.spec.compare import CompareJob as CompareJob, Recheck as Recheck, Rule as Rule
    from airflow_provider_megadiff.spec.databases import (
        DynamoDBExportSource as DynamoDBExportSource,
        DynamoDBFilter as DynamoDBFilter,
        DynamoDBSource as DynamoDBSource,
        JdbcSource as JdbcSource,
        PostgresSource as PostgresSource,
    )
    from airflow_provider_megadiff.spec.encryption import DecryptStep as DecryptStep, EncryptStep as EncryptStep
    from airflow_provider_megadiff.spec.files import (
        AvroSource as AvroSource,
        CsvSource as CsvSource,
        DatasetSource as DatasetSource,
        JsonSource as JsonSource,
        ParquetSource as ParquetSource,
        TextSource as TextSource,
    )
    from airflow_provider_megadiff.spec.ingest import IngestJob as IngestJob
    from airflow_provider_megadiff.spec.keyring import KeyringRef as KeyringRef
    from airflow_provider_megadiff.spec.sinks import (
        AvroSink as AvroSink,
        JsonlSink as JsonlSink,
        ParquetSink as ParquetSink,
    )
    from airflow_provider_megadiff.spec.source import Window as Window
    from airflow_provider_megadiff.spec.sources import ArrowSource as ArrowSource
    from airflow_provider_megadiff.spec.spark import SparkEngine as SparkEngine, SparkSqlSource as SparkSqlSource
    from airflow_provider_megadiff.spec.steps import (
        Baseline as Baseline,
        BatchStep as BatchStep,
        CastStep as CastStep,
        CleanseStep as CleanseStep,
        DerivedField as DerivedField,
        DeriveStep as DeriveStep,
        PythonStep as PythonStep,
        Rate as Rate,
        TagStep as TagStep,
        ValidateStep as ValidateStep,
    )
    from airflow_provider_megadiff.spec.summary import Summary as Summary
    from airflow_provider_megadiff.values.bad_rows import BadRows as BadRows

_EXPORTS = {
    "jobs.compact.run": ("compact",),
    "jobs.compare.run": ("compare",),
    "jobs.ingest.run": ("IngestResult", "ingest"),
    "jobs.compare.result": ("Comparison",),
    "jobs.show": ("all_strings",),
    "jobs.compare.tables": ("ResultTable",),
    "jobs.compare.testing": ("assert_match",),
    "crypto.keyring": ("keygen",),
    "spec.compact": ("CompactJob",),
    "spec.compare": ("CompareJob", "Recheck", "Rule"),
    "spec.databases": ("DynamoDBExportSource", "DynamoDBFilter", "DynamoDBSource", "JdbcSource", "PostgresSource"),
    "spec.encryption": ("DecryptStep", "EncryptStep"),
    "errors": (
        "CancelledError",
        "DataError",
        "JobError",
        "MegadiffError",
        "TransientError",
        "ValidationFailedError",
    ),
    "spec.files": ("AvroSource", "CsvSource", "DatasetSource", "JsonSource", "ParquetSource", "TextSource"),
    "spec.ingest": ("IngestJob",),
    "spec.keyring": ("KeyringRef",),
    "monitor": ("Monitor",),
    "spec.sinks": ("AvroSink", "JsonlSink", "ParquetSink"),
    "spec.source": ("Window",),
    "spec.sources": ("ArrowSource",),
    "spec.spark": ("SparkEngine", "SparkSqlSource"),
    "spec.steps": (
        "Baseline",
        "BatchStep",
        "CastStep",
        "CleanseStep",
        "DerivedField",
        "DeriveStep",
        "PythonStep",
        "Rate",
        "TagStep",
        "ValidateStep",
    ),
    "spec.summary": ("Summary",),
    "values.bad_rows": ("BadRows",),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}

if not TYPE_CHECKING:  # a type checker would take any misspelt name for a valid one
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
