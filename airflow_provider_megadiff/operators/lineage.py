"""Reports a task's inputs and outputs to OpenLineage. Only `Lineage.facets` needs that provider to be installed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from airflow_provider_megadiff.hooks.resolver import resolve
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.store import StoreSpec
from airflow_provider_megadiff.spec.summary import SIDES, Summary

if TYPE_CHECKING:
    from airflow.providers.openlineage.extractors import OperatorLineage


@dataclass
class Lineage:
    """What a task reads and writes, and what it has found so far."""

    sources: Sequence[Source]
    sink: StoreSpec | None = None
    rows_written: int | None = None
    valid: bool | None = None
    summary: Summary | None = None
    parts: Sequence["Lineage"] = ()
    """For a task of many comparisons, each of them."""
    resolve: Resolver = resolve

    def facets(self) -> "OperatorLineage[Any, Any]":
        """Describe the sources and the sink, with their row counts and the results of checks."""
        from airflow.providers.openlineage.extractors import OperatorLineage
        from openlineage.client.event_v2 import InputDataset, OutputDataset
        from openlineage.client.facet_v2 import output_statistics_output_dataset as statistics

        names = enumerate(source.lineage_name(self.resolve) for source in self.sources)
        inputs = [InputDataset(*name, inputFacets=self._quality_facets(index)) for index, name in names if name]
        inputs += [dataset for part in self.parts for dataset in part.facets().inputs]
        outputs = []
        if self.sink and self.rows_written is not None and (output := self.sink.lineage_name(self.resolve)):
            written = statistics.OutputStatisticsOutputDatasetFacet(rowCount=self.rows_written)
            outputs.append(OutputDataset(*output, outputFacets={"outputStatistics": written}))
        return OperatorLineage(inputs=inputs, outputs=outputs)

    def _quality_facets(self, index: int) -> dict[str, Any]:
        """Return the row count and the checks of the source at this index."""
        from openlineage.client.facet_v2 import (
            data_quality_assertions_dataset as checks,
            data_quality_metrics_input_dataset as metrics,
        )

        facets: dict[str, Any] = {}
        assertions = [] if self.valid is None else [checks.Assertion("megadiff_validate", self.valid)]
        if summary := self.summary:
            rows = getattr(summary, f"{SIDES[index]}_rows")
            facets["dataQualityMetrics"] = metrics.DataQualityMetricsInputDatasetFacet(columnMetrics={}, rowCount=rows)
            assertions.append(checks.Assertion("megadiff_compare", summary.passed))
            differing = [*summary.column_changes, *summary.columns_left_only, *summary.columns_right_only]
            assertions += [checks.Assertion("megadiff_column_equal", False, column) for column in differing]
        if assertions:
            facets["dataQualityAssertions"] = checks.DataQualityAssertionsDatasetFacet(assertions)
        return facets
