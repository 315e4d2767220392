"""Compare every table of two databases or folders."""

import os
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal
from typing import Never, TypeAlias

from airflow_provider_megadiff.errors import JobError, MegadiffError
from airflow_provider_megadiff.fs.paths import locate
from airflow_provider_megadiff.jobs.compare.coverage import find_version
from airflow_provider_megadiff.jobs.compare.previous import (
    remove_previous_junit,
    remove_previous_result,
    remove_result_if_invalid,
)
from airflow_provider_megadiff.jobs.load import EngineLike, NamesLike, PathLike, Settings, build_job, pick_settings
from airflow_provider_megadiff.jobs.reconcile.folder import clear_tables, name_folders
from airflow_provider_megadiff.jobs.reconcile.pairing import Pair, pair_tables
from airflow_provider_megadiff.jobs.reconcile.result import Reconciliation
from airflow_provider_megadiff.jobs.reconcile.structure import Target
from airflow_provider_megadiff.jobs.reconcile.table_jobs import check_shared_rules
from airflow_provider_megadiff.jobs.reconcile.tables import CheckedTable, TableChecker
from airflow_provider_megadiff.jobs.session import Session
from airflow_provider_megadiff.monitor import Monitor, job_monitor
from airflow_provider_megadiff.report.junit import format_junit
from airflow_provider_megadiff.runtime.connections import reuse_connections
from airflow_provider_megadiff.runtime.memory import default_memory_limit
from airflow_provider_megadiff.spec.access import Resolver, no_connections
from airflow_provider_megadiff.spec.compare import Recheck, Rule
from airflow_provider_megadiff.spec.reconcile import ReconcileJob, TableSet, matches_any
from airflow_provider_megadiff.spec.reconcile_summary import ReconcileSummary, TableResult
from airflow_provider_megadiff.spec.result_files import REPORT_FILE
from airflow_provider_megadiff.spec.spark import SparkEngine
from airflow_provider_megadiff.spec.steps import KeyringRef
from airflow_provider_megadiff.spec.summary import SIDES, Side
from airflow_provider_megadiff.stores.catalog import Catalog, CatalogRequest, list_tables

TableCallback: TypeAlias = Callable[[TableResult, int, int], object]

_MEMORY_PER_TABLE = 128_000_000
_SNAPSHOT_CONNECTIONS = 2
"""Besides one connection for each of its threads, a comparison may hold one to each side, to keep a snapshot."""


def reconcile(
    left: Settings | PathLike | None = None,
    right: Settings | PathLike | None = None,
    *,
    include: NamesLike | None = None,
    exclude: NamesLike | None = None,
    tables: Mapping[str, Settings] | None = None,
    ignore: NamesLike | None = None,
    rules: Sequence[Rule | Settings] | None = None,
    keyring: KeyringRef | Settings | None = None,
    timezone: str | None = None,
    now: datetime | str | None = None,
    count_only: bool | None = None,
    method: str | None = None,
    max_differing_rows: int | None = None,
    max_differing_share: float | Decimal | str | None = None,
    recheck: Recheck | Settings | None = None,
    fail_on_structure: bool | NamesLike | None = None,
    max_tables: int | None = None,
    max_connections: int | None = None,
    out: PathLike | None = None,
    out_conn_id: str | None = None,
    resume: bool | None = None,
    junit: PathLike | None = None,
    engine: EngineLike | None = None,
    memory_limit: int | str | None = None,
    temp_folder: PathLike | None = None,
    job: ReconcileJob | Settings | PathLike | None = None,
    variables: Mapping[str, str] | None = None,
    resolve: Resolver | None = None,
    monitor: Monitor | None = None,
    on_table: TableCallback | None = None,
    keep_rows: bool = True,
    **unknown: Never,
) -> Reconciliation:
    """Compare every table of two databases or folders, and give one verdict.

    Args:
        left: One side: a database URL, a folder, or a source's settings without a table, plus a `schema` or `prefix`.
        right: The other side, in any of the same forms.
        include: Globs for the tables to compare. The default is all.
        exclude: Globs for the tables to leave out.
        tables: By name, any settings of a comparison for the tables that need some.
        ignore: The paths to leave out of every table that has them.
        rules: How values are compared, in every table that has the rule's column.
        keyring: Lets encrypted fields be compared by their plain values.
        timezone: The zone of a time that has none, where it meets one that has. The default is UTC.
        now: The time that steps see. The default is the start of each table's comparison.
        count_only: Compare only the numbers of rows.
        method: "rows", or "digest" to fetch only the parts of two PostgreSQL tables whose digests disagree.
        max_differing_rows: A table still passes with up to this many differing rows.
        max_differing_share: A table still passes with up to this share of differing rows, from 0 to 1.
        recheck: Read the differing keys again from live tables, to rule out rows that changed in mid-scan.
        fail_on_structure: True, or the kinds of difference in structure that make a table differ.
        max_tables: How many tables are compared at once. The default is 4.
        max_connections: How many database connections are open at once, on both sides together. The default is 24.
        out: A folder or URL for the summary, the report and each table's results.
        out_conn_id: The connection for `out`.
        resume: Keep the result of each table that finished in `out` under the same settings.
        junit: A file for the result as JUnit XML.
        engine: What runs the job. The default is the embedded engine.
        memory_limit: For all tables together: bytes, or a size such as "2GB". The default is half of what there is.
        temp_folder: Where rows spill. The default is the system's temporary folder.
        job: A spec, a dict or a job file. The settings that are given here override its own.
        variables: The values of `{{name}}` in a job file, and in derived fields.
        resolve: Looks up a `conn_id`, as `hooks.resolve` does in Airflow.
        monitor: Receives progress, and can cancel the run.
        on_table: Is called as each table ends, with its result, the number of tables done and the number of all.
        keep_rows: Whether to save each table's differing rows in `out`, besides its report.
        **unknown: Misspelled settings. Each raises a `JobError` that suggests the right name.

    Returns:
        The verdict and the state of each table. A table that cannot be read is a result, not an error.

    Raises:
        JobError: The job is wrong, or a side cannot be listed.
        TransientError: A side cannot be reached for now.
    """
    settings = pick_settings(ReconcileJob, locals(), unknown)
    with remove_result_if_invalid(job, variables, settings, resolve):
        spec = build_job(ReconcileJob, job, variables, settings, folder=os.getcwd())
        if spec.resume and not spec.out:
            raise JobError("'resume' needs 'out', which holds the results of the earlier run.")
    resolve = resolve or no_connections
    if spec.junit:
        remove_previous_junit(spec.junit)
    folder = locate(spec.out, spec.out_conn_id, resolve) if spec.out else None
    if spec.out and folder:
        remove_previous_result(spec.out, spec.out_conn_id, resolve)
        if not spec.resume:
            clear_tables(folder)
    with job_monitor(monitor or Monitor()) as own_monitor, reuse_connections(spec.max_connections):
        result = _run(spec, variables or {}, resolve, own_monitor, on_table, keep_rows=keep_rows)
        own_monitor.check()
    if spec.junit:
        locate(spec.junit, None, resolve).write_bytes(format_junit(result.summary))
    if folder:
        result.save_report(folder)
    return result


def _run(
    job: ReconcileJob,
    variables: Mapping[str, str],
    resolve: Resolver,
    monitor: Monitor,
    on_table: TableCallback | None,
    *,
    keep_rows: bool,
) -> Reconciliation:
    started_at, own_version = datetime.now(UTC), find_version()
    monitor.begin("Listing tables")
    catalogs = {side: _list_side(job, side, resolve) for side in SIDES}
    pairs = pair_tables(job, catalogs)
    check_shared_rules(job, catalogs, pairs)
    settled = {pair.name: result for pair in pairs if (result := _settle(job, pair))}
    waiting = [pair for pair in pairs if pair.name not in settled]
    folders = name_folders(pair.name for pair in waiting)
    out = locate(job.out, job.out_conn_id, resolve) if job.out else None
    if out and job.resume:
        clear_tables(out, keep=set(folders.values()))
    at_once, threads = _share_resources(job, len(waiting))
    origin = ascii((own_version, keep_rows, [(catalog.label, catalog.address) for catalog in catalogs.values()]))
    hints, sources = {}, {}
    with Session(job, resolve, monitor, max_jobs=at_once, max_threads=threads) as session:
        checker = TableChecker(
            job, session, monitor, variables, _list_targets(job, pairs), origin, out, folders, keep_rows
        )
        monitor.begin("Comparing tables")
        with closing(_check_all(checker, waiting, at_once)) as results:
            for done, checked in enumerate(results, 1):
                name = checked.result.name
                settled[name], hints[name], sources[name] = checked.result, checked.hints, checked.sources
                if on_table:
                    on_table(checked.result, done, len(waiting))
    tables = [settled[pair.name] for pair in pairs]
    counted = [table for table in tables if table.state != "excluded"]
    summary = ReconcileSummary(
        verdict="match" if counted and all(table.state == "match" for table in counted) else "differ",
        passed=bool(counted) and all(table.passed for table in counted),
        left=catalogs["left"].label,
        right=catalogs["right"].label,
        version=own_version,
        started_at=started_at,
        finished_at=datetime.now(UTC),
        fail_on_structure=list(job.fail_on_structure),
        ignore=list(job.ignore),
        rules=[rule.settings() for rule in job.rules],
        skipped={side: found for side in SIDES if (found := _list_skipped(side, catalogs[side], pairs))},
        tables=tables,
    )
    return Reconciliation(summary, hints, str(out / REPORT_FILE) if out else None, sources)


def _list_side(job: ReconcileJob, side: Side, resolve: Resolver) -> Catalog:
    tables: TableSet = getattr(job, side)
    renamed = tuple(str(own[side]["table"]) for own in job.tables.values() if "table" in own[side])

    def is_wanted(name: str) -> bool:
        return job.selects(name) or matches_any(name, renamed) or any(own.endswith(name) for own in renamed)

    try:
        return list_tables(tables.source, resolve, CatalogRequest(tables.scope, is_wanted))
    except MegadiffError as error:
        raise type(error)(f"Cannot list the tables of the {side} side. {error}") from None


def _settle(job: ReconcileJob, pair: Pair) -> TableResult | None:
    """Return the result of a table that needs no comparison."""
    if (pair.tables or pair.settings) and not job.selects(pair.name):
        return TableResult(name=pair.name, state="excluded")
    if len(pair.tables) == len(SIDES):
        return None
    if pair.error:
        return TableResult(name=pair.name, state="error", error=pair.error, checked_at=datetime.now(UTC))
    return TableResult(
        name=pair.name, state="left_only" if "left" in pair.tables else "right_only", checked_at=datetime.now(UTC)
    )


def _share_resources(job: ReconcileJob, tables: int) -> tuple[int, int]:
    """Decide how many tables run at once and how many threads each has, within the memory and the connections."""
    by_memory = (job.memory_limit or default_memory_limit()) // _MEMORY_PER_TABLE
    least = _SNAPSHOT_CONNECTIONS + (len(SIDES) if isinstance(job.engine, SparkEngine) else 1)
    if job.max_connections < least:
        raise JobError(f"Spark reads both sides at once, so 'max_connections' must be at least {least}.")
    at_once = max(1, min(job.max_tables, tables, by_memory, job.max_connections // least))
    return at_once, job.max_connections // at_once - _SNAPSHOT_CONNECTIONS


def _list_targets(job: ReconcileJob, pairs: Sequence[Pair]) -> dict[Side, dict[str, Target]]:
    return {
        side: {
            pair.tables[side].name: Target(
                pair.name, pair.settings.get(side, {}).get("rename", getattr(job, side).source.rename)
            )
            for pair in pairs
            if side in pair.tables
        }
        for side in SIDES
    }


def _check_all(checker: TableChecker, pairs: Sequence[Pair], at_once: int) -> Generator[CheckedTable]:
    """Yield each table's result as it ends. An interrupt, or closing the generator, stops those that are running."""
    with ThreadPoolExecutor(at_once, "megadiff-table") as pool:
        try:
            for future in as_completed([pool.submit(checker.check, pair) for pair in pairs]):
                yield future.result()
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            checker.monitor.cancel()
            raise


def _list_skipped(side: Side, catalog: Catalog, pairs: Sequence[Pair]) -> dict[str, list[str]]:
    paired = {pair.tables[side].name for pair in pairs if side in pair.tables}
    views = sorted(table.name for table in catalog.tables if table.is_view and table.name not in paired)
    return {**catalog.skipped, **({"view": views} if views else {})}
