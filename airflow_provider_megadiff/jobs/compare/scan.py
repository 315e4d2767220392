"""Run one pass over both sides of a comparison: read, normalise, shuffle and match."""

from dataclasses import replace
from functools import partial

import pyarrow as pa

from airflow_provider_megadiff.diff.matching.counts import MatchCounts
from airflow_provider_megadiff.diff.matching.findings import MatchTask
from airflow_provider_megadiff.diff.matching.hash_join import match_part
from airflow_provider_megadiff.diff.planning.plan import ScanStats
from airflow_provider_megadiff.engines.base import Rows
from airflow_provider_megadiff.jobs.session import Run
from airflow_provider_megadiff.pipeline.stream import RowStream
from airflow_provider_megadiff.spec.summary import Side


def scan(
    run: Run, task: MatchTask, sides: dict[Side, tuple[Rows, RowStream]], only_keys: pa.Array | None = None
) -> tuple[MatchCounts, dict[Side, ScanStats]]:
    """Match the rows of both sides, or only those with `only_keys`. Return the counts, and what each side held."""
    plan = replace(task.plan, keeps_rows=task.output is not None)
    inputs = [(rows, partial(plan.scan, side, stream, only_keys)) for side, (rows, stream) in sides.items()]
    by_split, by_partition = run.engine.shuffle(
        inputs, task.plan.identity_fields, partial(match_part, task), MatchCounts.combine
    )
    counts, scanned = MatchCounts.combine(by_partition), dict(zip(sides, map(ScanStats.combine, by_split), strict=True))
    for side, found in scanned.items():
        # Whatever an engine or a disk has done, a row that went missing must not end in a verdict.
        if (matched := counts.equal + counts.changed + counts.only[side]) != found.rows:
            raise RuntimeError(f"{found.rows:,} {side} rows were read, but {matched:,} were matched")
    return counts, scanned
