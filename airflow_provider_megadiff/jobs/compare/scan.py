"""One pass over both sides of a comparison: read, normalise, shuffle and match."""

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
    run: Run, brief: MatchTask, sides: dict[Side, tuple[Rows, RowStream]], only_keys: pa.Array | None = None
) -> tuple[MatchCounts, dict[Side, ScanStats]]:
    plan = replace(brief.plan, keeps_rows=brief.output is not None)
    inputs = [(rows, partial(plan.scan, side, stream, only_keys)) for side, (rows, stream) in sides.items()]
    by_split, tallies = run.engine.shuffle(
        inputs, brief.plan.identity_fields, partial(match_part, brief), MatchCounts.combine
    )
    tally, scanned = MatchCounts.combine(tallies), dict(zip(sides, map(ScanStats.combine, by_split), strict=True))
    for side, found in scanned.items():
        # Whatever an engine or a disk has done, a row that went missing must not end in a verdict.
        if (matched := tally.equal + tally.changed + tally.only[side]) != found.rows:
            raise RuntimeError(f"{found.rows:,} {side} rows were read, but {matched:,} were matched")
    return tally, scanned
