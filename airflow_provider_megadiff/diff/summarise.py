"""Turn the counts of a comparison into its summary and verdict."""

from fractions import Fraction
from typing import Any

from airflow_provider_megadiff.diff.matching.counts import MAX_PATHS, MatchCounts
from airflow_provider_megadiff.diff.planning.align import Alignment
from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.spec.compare import CompareJob
from airflow_provider_megadiff.spec.summary import SIDES, Side, Summary


def summarise(job: CompareJob, labels: dict[Side, str], counts: MatchCounts, alignment: Alignment | None) -> Summary:
    """Build the summary. `alignment` is None if the rows were only counted.

    Raises:
        DataError: Both sides are empty, and the job does not allow that.
        JobError: The rows would pass although none of their columns was compared.
    """
    paired = counts.equal + counts.changed
    if not paired + counts.differing and not job.allow_empty:
        raise DataError(
            f"Neither {labels['left']} nor {labels['right']} has a row, so a match would prove nothing. "
            "Check the sources and their windows, or set 'allow_empty'."
        )
    same_columns = alignment is None or not any(alignment.one_sided.values())
    if job.allow_empty == "rows" and paired and same_columns and alignment and not alignment.plan.columns:
        raise JobError(
            "No column was compared. Check 'fields' and 'ignore', or set 'count_only' to compare the numbers of rows."
        )
    return Summary(
        verdict="match" if same_columns and not counts.differing else "differ",
        passed=same_columns and _is_within_limits(job, counts),
        max_differing_rows=job.max_differing_rows,
        max_differing_share=None if job.max_differing_share is None else float(job.max_differing_share),
        left=labels["left"],
        right=labels["right"],
        left_rows=paired + counts.only["left"],
        right_rows=paired + counts.only["right"],
        equal=counts.equal,
        changed=counts.changed,
        left_only=counts.only["left"],
        right_only=counts.only["right"],
        tolerated=counts.tolerated,
        column_changes=dict(sorted(counts.columns.items(), key=lambda item: (-item[1], item[0]))),
        duplicate_keys={side: counts.duplicates[side] for side in SIDES},
        paths=counts.commonest_paths(),
        paths_omitted=max(0, len(counts.paths) - MAX_PATHS) + counts.paths_forgotten,
        **(_describe_schemas(alignment) if alignment else {"keys": [], "count_only": True}),
    )


def _is_within_limits(job: CompareJob, counts: MatchCounts) -> bool:
    limits: list[int | Fraction] = [] if job.max_differing_rows is None else [job.max_differing_rows]
    if job.max_differing_share is not None:
        limits.append(Fraction(job.max_differing_share) * (counts.equal + counts.differing))
    return counts.differing <= min(limits, default=0)


def _describe_schemas(alignment: Alignment) -> dict[str, Any]:
    return {
        "keys": list(map(str, alignment.keys)),
        "columns": [column.name for column in alignment.plan.columns],
        "columns_left_only": alignment.one_sided["left"],
        "columns_right_only": alignment.one_sided["right"],
        "coercions": list(alignment.coercions),
        "type_differences": list(alignment.type_differences),
        "types_seen": alignment.types_seen,
    }
