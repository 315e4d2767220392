from .crypto.keyring import keygen as keygen
from .errors import (
    CancelledError as CancelledError,
    DataError as DataError,
    JobError as JobError,
    MegadiffError as MegadiffError,
    TransientError as TransientError,
    ValidationFailedError as ValidationFailedError,
)
from .jobs.compact.run import compact as compact
from .jobs.compare.result import Comparison as Comparison
from .jobs.compare.run import compare as compare
from .jobs.compare.tables import ResultTable as ResultTable
from .jobs.compare.testing import assert_match as assert_match
from .jobs.ingest.run import IngestResult as IngestResult, ingest as ingest
from .jobs.reconcile.result import Reconciliation as Reconciliation
from .jobs.reconcile.run import reconcile as reconcile
from .jobs.repair.run import RepairResult as RepairResult, repair as repair
from .jobs.show import all_strings as all_strings
from .monitor import Monitor as Monitor
from .spec.compare import CompareJob as CompareJob, Recheck as Recheck, Rule as Rule
from .spec.databases import (
    DynamoDBExportSource as DynamoDBExportSource,
    DynamoDBFilter as DynamoDBFilter,
    DynamoDBSource as DynamoDBSource,
    JdbcSource as JdbcSource,
    PostgresSource as PostgresSource,
    SqlSource as SqlSource,
)
from .spec.excel import ExcelSource as ExcelSource
from .spec.files import (
    AvroSource as AvroSource,
    CsvSource as CsvSource,
    DatasetSource as DatasetSource,
    JsonSource as JsonSource,
    ParquetSource as ParquetSource,
    TextSource as TextSource,
)
from .spec.job import CompactJob as CompactJob, IngestJob as IngestJob
from .spec.lakes import DeltaSource as DeltaSource, IcebergSource as IcebergSource
from .spec.objects import ArrowSource as ArrowSource
from .spec.reconcile import ReconcileJob as ReconcileJob
from .spec.sinks import (
    AvroSink as AvroSink,
    JsonlSink as JsonlSink,
    ParquetSink as ParquetSink,
    PostgresSink as PostgresSink,
)
from .spec.source import Window as Window
from .spec.spark import SparkEngine as SparkEngine, SparkSqlSource as SparkSqlSource
from .spec.steps import (
    Baseline as Baseline,
    BatchStep as BatchStep,
    CastStep as CastStep,
    CleanseStep as CleanseStep,
    DecryptStep as DecryptStep,
    DerivedField as DerivedField,
    DeriveStep as DeriveStep,
    EncryptStep as EncryptStep,
    ExplodeStep as ExplodeStep,
    FilterStep as FilterStep,
    HashStep as HashStep,
    KeyringRef as KeyringRef,
    PythonStep as PythonStep,
    Rate as Rate,
    SelectStep as SelectStep,
    TagStep as TagStep,
    ValidateStep as ValidateStep,
)
from .spec.summary import Summary as Summary
from .spec.table_sinks import DeltaSink as DeltaSink, DynamoDBSink as DynamoDBSink
from .values.bad_rows import BadRows as BadRows
