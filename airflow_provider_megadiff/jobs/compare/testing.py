"""A comparison as an assertion, for users' own test suites."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Never

from airflow_provider_megadiff.jobs.load import EngineLike, NamesLike, PathLike, Settings
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.compare import CompareJob, Recheck, Rule
from airflow_provider_megadiff.spec.source import SourceLike
from airflow_provider_megadiff.spec.steps import KeyringRef


def assert_match(
    left: SourceLike,
    right: SourceLike,
    *,
    keys: NamesLike | None = None,
    fields: NamesLike | None = None,
    ignore: NamesLike | None = None,
    rules: Sequence[Rule | Settings] | None = None,
    keyring: KeyringRef | Settings | None = None,
    timezone: str | None = None,
    allow_empty: bool | None = None,
    count_only: bool | None = None,
    method: str | None = None,
    max_differing_rows: int | None = None,
    max_differing_share: float | Decimal | str | None = None,
    recheck: Recheck | Settings | None = None,
    out: PathLike | None = None,
    out_conn_id: str | None = None,
    now: datetime | str | None = None,
    engine: EngineLike | None = None,
    memory_limit: int | str | None = None,
    temp_folder: PathLike | None = None,
    job: CompareJob | Settings | PathLike | None = None,
    variables: Mapping[str, str] | None = None,
    resolve: Resolver | None = None,
    monitor: Monitor | None = None,
    keep_rows: bool = False,
    **unknown: Never,
) -> None:
    """Assert that two sources match, or differ only within the given limits.

    Args:
        left: One side: a path, a spec, a dict, an Arrow table or a data frame.
        right: The other side, in any of the same forms.
        keys: The paths that pair rows. The default is a side's tagged primary key, and `[]` means no key.
        fields: The columns to compare, besides the keys. The default is all of them.
        ignore: The paths to leave out.
        rules: How the values at some paths are compared, such as with a tolerance.
        keyring: Lets encrypted fields be compared by their plain values.
        timezone: The zone of a time that has none, where it meets one that has. The default is UTC.
        allow_empty: Accept two empty sides, or no column to compare. By default that is an error.
        count_only: Compare only the numbers of rows.
        method: "rows", or "digest" to fetch only the parts of two PostgreSQL tables whose digests disagree.
        max_differing_rows: The result still passes with up to this many differing rows.
        max_differing_share: The result still passes with up to this share of differing rows, from 0 to 1.
        recheck: Read the differing keys again from live tables, to rule out rows that changed in mid-scan.
        out: A folder or URL for the summary, the report and the differing rows.
        out_conn_id: The connection for `out`.
        now: The time that steps see. Without a zone it is in UTC. The default is the start of the run.
        engine: What runs the job. The default is the embedded engine.
        memory_limit: Bytes, or a size such as "2GB". The default is half of the memory that there is.
        temp_folder: Where rows spill. The default is the system's temporary folder.
        job: A spec, a dict or a job file. The settings that are given here override its own.
        variables: The values of `{{name}}` in a job file, and in derived fields.
        resolve: Looks up a `conn_id`, as `hooks.resolve` does in Airflow.
        monitor: Receives progress, and can cancel the run.
        keep_rows: Without `out`, whether to keep the differing rows in a temporary folder for the result's tables.
        **unknown: Misspelled settings. Each raises a `JobError` that suggests the right name.

    Raises:
        AssertionError: They do not. Its message says what differs.
        JobError: The job is wrong.
        DataError: The data is malformed, or does not fit the job.
        TransientError: Something failed that a retry may cure, such as a connection.
    """
    arguments = dict(locals())
    del arguments["unknown"]
    __tracebackhide__ = True  # pytest then points at the caller's line
    from airflow_provider_megadiff.jobs.compare.run import compare
    from airflow_provider_megadiff.report.terminal import detailed_text

    with compare(**arguments, **unknown) as result:
        if not result.passed:
            report = f"\n\nReport: {result.report_path}" if result.report_path else ""
            raise AssertionError(detailed_text(result.summary, result.evidence) + report)
