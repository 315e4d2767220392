"""What a task tells OpenLineage. Only `Lineage.facets` needs that provider, and only that provider calls it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from airflow.sdk import Connection

from airflow_provider_megadiff.spec.base import is_url
from airflow_provider_megadiff.spec.databases import DynamoDBSource, SqlSource, revealed
from airflow_provider_megadiff.spec.files import FileSource
from airflow_provider_megadiff.spec.sinks import DatasetSink
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.summary import SIDES, Summary

if TYPE_CHECKING:
    from airflow.providers.openlineage.extractors import OperatorLineage

# Drivers take a password at many places in a URL, so only what is plainly a host and a database is kept.
_ADDRESS = re.compile(
    r"(?:jdbc:)?(?P<scheme>[\w+-]+)://(?:[^/;?]*@)?(?![^;?]*@)(?P<host>[\w.-]+|\[[\da-f:]+\])(?P<port>:\d+)?"
    r"(?:/(?P<database>[\w.$-]+)(?=[:;?]|$)|(?=[/;?,\\]|$))"
)


@dataclass
class Lineage:
    """What a task reads and writes, and what it has found so far."""

    sources: Sequence[Source]
    sink: DatasetSink | None = None
    rows_written: int | None = None
    valid: bool | None = None
    summary: Summary | None = None

    def facets(self) -> "OperatorLineage[Any, Any]":
        from airflow.providers.openlineage.extractors import OperatorLineage
        from openlineage.client.event_v2 import InputDataset, OutputDataset
        from openlineage.client.facet_v2 import output_statistics_output_dataset as statistics

        names = enumerate(map(_dataset_name, self.sources))
        inputs = [InputDataset(*name, inputFacets=self._quality(place)) for place, name in names if name]
        outputs = []
        if self.sink and self.rows_written is not None:
            written = statistics.OutputStatisticsOutputDatasetFacet(rowCount=self.rows_written)
            outputs.append(OutputDataset(*_file_name(self.sink.path), outputFacets={"outputStatistics": written}))
        return OperatorLineage(inputs=inputs, outputs=outputs)

    def _quality(self, place: int) -> dict[str, Any]:
        from openlineage.client.facet_v2 import (
            data_quality_assertions_dataset as checks,
            data_quality_metrics_input_dataset as metrics,
        )

        facets: dict[str, Any] = {}
        found = [] if self.valid is None else [checks.Assertion("megadiff_validate", self.valid)]
        if summary := self.summary:
            rows = getattr(summary, f"{SIDES[place]}_rows")
            facets["dataQualityMetrics"] = metrics.DataQualityMetricsInputDatasetFacet(columnMetrics={}, rowCount=rows)
            found.append(checks.Assertion("megadiff_compare", summary.passed))
            differing = [*summary.column_changes, *summary.columns_left_only, *summary.columns_right_only]
            found += [checks.Assertion("megadiff_column_equal", False, column) for column in differing]
        if found:
            facets["dataQualityAssertions"] = checks.DataQualityAssertionsDatasetFacet(found)
        return facets


def _dataset_name(source: Source) -> tuple[str, str] | None:
    """The namespace and the name. A query has none, nor has a table behind a URL of an unusual form."""
    if isinstance(source, FileSource):
        return _file_name(source.path)
    if isinstance(source, DynamoDBSource):  # OpenLineage's own form needs the account, which only a call to AWS tells
        return f"dynamodb://{source.conn_id or source.region or 'default'}", source.table
    if isinstance(source, SqlSource) and source.table:
        return _table_name(source, source.table)
    return None


def _file_name(path: str) -> tuple[str, str]:
    url = urlsplit(path)
    if not is_url(path) or url.scheme == "file":
        return "file", os.path.abspath(path.removeprefix("file://"))
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}", url.path.strip("/") or "/"


def _table_name(source: SqlSource, table: str) -> tuple[str, str] | None:
    address = revealed(source.url or "")
    if source.conn_id:
        found = Connection.get(source.conn_id)
        is_jdbc = found.conn_type == "jdbc"
        address = found.host if is_jdbc else f"postgres://{found.host}:{found.port or 5432}/{found.schema or ''}"
    if not (url := _ADDRESS.match(address or "")):
        return None
    scheme, port = url["scheme"], url["port"] or ""
    if scheme.startswith("postgres"):
        scheme, port, table = "postgres", port or ":5432", table if "." in table else f"public.{table}"
    return f"{scheme}://{url['host']}{port}", ".".join(filter(None, (url["database"], table)))
