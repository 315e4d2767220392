"""Compare two sources."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Any, Never

from airflow_provider_megadiff.diff.matching.counts import MatchCounts
from airflow_provider_megadiff.diff.matching.findings import MatchTask
from airflow_provider_megadiff.diff.matching.output import Output, SavedDifference, table_schemas
from airflow_provider_megadiff.diff.summarise import summarise
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.fs.paths import FilePath, locate
from airflow_provider_megadiff.jobs.compare.coverage import describe_run, describe_sources, list_rule_effects
from airflow_provider_megadiff.jobs.compare.previous import remove_previous_result, remove_result_if_invalid
from airflow_provider_megadiff.jobs.compare.requests import count_at_store, request_for_counting
from airflow_provider_megadiff.jobs.compare.result import Comparison
from airflow_provider_megadiff.jobs.compare.scan import scan
from airflow_provider_megadiff.jobs.compare.sides import Sides, open_sides
from airflow_provider_megadiff.jobs.inputs import Input, apply_steps, survey_input
from airflow_provider_megadiff.jobs.load import EngineLike, NamesLike, PathLike, Settings, build_job, pick_settings
from airflow_provider_megadiff.jobs.session import Run, Session
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.pipeline.stream import RowStream
from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.runtime.workspace import private_folder
from airflow_provider_megadiff.spec.access import Resolver, no_connections
from airflow_provider_megadiff.spec.compare import CompareJob, Recheck, Rule
from airflow_provider_megadiff.spec.result_files import REPORT_FILE, SUMMARY_FILE
from airflow_provider_megadiff.spec.source import SourceLike
from airflow_provider_megadiff.spec.spark import SparkEngine
from airflow_provider_megadiff.spec.steps import KeyringRef
from airflow_provider_megadiff.spec.summary import SIDES, Side, Summary
from airflow_provider_megadiff.values.parse.decimal_marks import MixedMarksError


def compare(
    left: SourceLike | None = None,
    right: SourceLike | None = None,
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
    keep_rows: bool = True,
    **unknown: Never,
) -> Comparison:
    """Compare two sources, row by row and value by value.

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

    Returns:
        The verdict, the counts and the differing rows. A difference is a result, not an error.

    Raises:
        JobError: The job is wrong.
        DataError: The data is malformed, or does not fit the job.
        TransientError: Something failed that a retry may cure, such as a connection.
    """
    settings = pick_settings(CompareJob, locals(), unknown)
    with remove_result_if_invalid(job, variables, settings, resolve):
        spec = build_job(CompareJob, job, variables, settings)
    if spec.out:
        remove_previous_result(spec.out, spec.out_conn_id, resolve or no_connections)
    with Session(spec, resolve, monitor) as session:
        return _run_comparison(session, spec, None, keep_rows=keep_rows, variables=variables)


def compare_in(
    session: Session,
    job: CompareJob,
    *,
    monitor: Monitor | None = None,
    keep_rows: bool = True,
    variables: Mapping[str, str] | None = None,
) -> Comparison:
    """Run a comparison as one of a session's jobs. Several threads may call this at once.

    Args:
        session: An open session, whose engine, memory limit and temporary folder apply.
        job: The comparison.
        monitor: Receives this comparison's progress, and can cancel it alone.
        keep_rows: As for `compare`.
        variables: The values of `{{name}}` in derived fields.
    """
    if job.out:
        remove_previous_result(job.out, job.out_conn_id, session.resolve)
    return _run_comparison(session, job, monitor, keep_rows=keep_rows, variables=variables)


def _run_comparison(
    session: Session,
    spec: CompareJob,
    monitor: Monitor | None,
    *,
    keep_rows: bool,
    variables: Mapping[str, str] | None = None,
) -> Comparison:
    with ExitStack() as temporary, session.start(spec, monitor) as started:
        run = replace(started, now=spec.now or started.now, variables=variables or {})
        out = _locate_shared(run, spec.out, spec.out_conn_id) if spec.out else None
        folder = out or (_make_temporary_folder(run, session.settings.temp_folder, temporary) if keep_rows else None)
        summary, tally = (_count if spec.count_only else _compare)(run, spec, folder)
        summary = summary.model_copy(update=describe_run(started.now))
        if out is None:
            return Comparison(summary, tally.evidence, folder, temporary.pop_all().close, parts=tally.parts)
        on_spark = isinstance(session.settings.engine, SparkEngine)
        comparison = Comparison(summary, tally.evidence, out, parts=tally.parts, on_spark=on_spark)
        run.monitor.check()
        save_report(comparison, out)
        return comparison


def save_report(comparison: Comparison, folder: FilePath) -> None:
    """Write the report and then the summary. The summary comes last, so that it marks a complete result."""
    (folder / REPORT_FILE).write_bytes(comparison.to_html().encode())
    (folder / SUMMARY_FILE).write_bytes(f"{comparison.summary.model_dump_json(indent=2)}\n".encode())


def _locate_shared(run: Run, out: str, conn_id: str | None) -> FilePath:
    run.engine.require_shared(out)
    return locate(out, conn_id, run.resolve)


def _make_temporary_folder(run: Run, parent: str | None, cleanup: ExitStack) -> FilePath | None:
    path = str(cleanup.enter_context(private_folder(parent)))
    try:
        run.engine.require_shared(path)
    except JobError:  # a cluster cannot write there, so only `out` keeps its rows
        return None
    return locate(path, None, run.resolve)


def _count(run: Run, job: CompareJob, folder: FilePath | None) -> tuple[Summary, MatchCounts]:
    inputs, known = {}, {}
    for side in SIDES:
        source = getattr(job, side)
        store, rows = run.plan(source, request_for_counting(source))
        count = count_at_store(source, store)
        if count is not None:
            known[side], rows = count, run.engine.rows([])
        inputs[side] = apply_steps(run, survey_input(run, source, store, rows))
    tally = _count_rows(run, inputs, known)
    if folder:  # an earlier run's rows must not pass for this one's
        SavedDifference(folder, {}).commit([])
    labels = {side: source.store.label for side, source in inputs.items()}
    extra_fields = describe_sources(job, inputs)
    if job.method == "digest":
        extra_fields["digest_fallback"] = "the job only counts rows"
    return summarise(job, labels, tally, None).model_copy(update=extra_fields), tally


def _count_rows(run: Run, inputs: dict[Side, Input], known: Mapping[Side, int]) -> MatchCounts:
    """Count the rows of each side without comparing values. `known` has the counts that stores have given."""
    counts = dict(known)
    for side, source in inputs.items():
        if side in known:
            continue
        run.monitor.begin(f"Counting {source.store.label}", source.store.rows)
        counts[side] = sum(source.rows.run(partial(_rows_in, source.stream)))
    equal = min(counts.values())
    return MatchCounts(equal, only=Counter({side: rows - equal for side, rows in counts.items()}))


def _rows_in(stream: RowStream, split: Split) -> int:
    return sum(batch.num_rows for batch, _ in stream.read(split))


def _compare(run: Run, job: CompareJob, folder: FilePath | None) -> tuple[Summary, MatchCounts]:
    sides = open_sides(run, job, digest=job.method == "digest")
    while True:
        try:
            return _compare_sides(run, job, sides, folder)
        except MixedMarksError as error:  # only a whole scan can show this, and it is rare
            sides = replace(sides, alignment=sides.alignment.with_mixed_marks(error.field))


def _compare_sides(run: Run, job: CompareJob, sides: Sides, folder: FilePath | None) -> tuple[Summary, MatchCounts]:
    labels = {side: contents.label for side, contents in sides.contents.items()}
    if not sides.alignment.plan.columns:
        _refuse_no_columns(job, sides)
    with SavedDifference(folder, table_schemas(sides.alignment.plan)) if folder else nullcontext() as saved:
        tally, extra_fields = _match(run, job, sides, saved.output if saved else None)
        extra_fields |= describe_sources(job, sides.inputs) | sides.digests.describe()
        summary = summarise(job, labels, tally, sides.alignment).model_copy(update=extra_fields)
        if saved:
            tally.parts = saved.commit(tally.parts)
    return summary, tally


def _match(run: Run, job: CompareJob, sides: Sides, output: Output | None) -> tuple[MatchCounts, dict[str, Any]]:
    """Match the rows of both sides. Return the counts, and the further fields of the summary."""
    plan = sides.alignment.plan
    if not plan.columns:
        unused, effects = sides.alignment.list_unused_rules(()), list_rule_effects(job, (), Counter())
        return _count_rows(run, sides.inputs, {}), {"unused_rules": unused, "rule_effects": effects}
    recheck = None
    if job.recheck:
        from airflow_provider_megadiff.jobs.compare.recheck import Rechecker

        recheck = Rechecker(job.recheck, sides)
    expected = [source.expected_rows for source in sides.inputs.values()]
    run.monitor.begin("Reading rows", None if None in expected else sum(filter(None, expected)))
    plan = plan.with_packs(sides.is_rare)
    task = MatchTask(plan, output, job.recheck.max_keys if job.recheck else 0)
    tally, scanned = scan(run, task, {side: (sides.inputs[side].rows, sides.streams[side]) for side in SIDES})
    for side, found in scanned.items():
        sides.alignment.check_scan(side, found)
    sides.digests.add_unfetched(plan, tally, scanned)
    extra_fields: dict[str, Any] = {"ambiguous_rows": sum(found.ambiguous for found in scanned.values())}
    extra_fields["unused_rules"] = sides.alignment.list_unused_rules(scanned.values())
    extra_fields["rule_effects"] = list_rule_effects(job, scanned.values(), tally.tolerated_values)
    if recheck:
        tally, extra_fields["recheck"] = recheck.settle(run, task, tally)
    tally.complete_evidence(plan)
    return tally, extra_fields


def _refuse_no_columns(job: CompareJob, sides: Sides) -> None:
    if not job.allow_empty and not all(contents.empty for contents in sides.contents.values()):
        left, right = (
            ", ".join(map(repr, contents.schema.names[:10])) or "none" for contents in sides.contents.values()
        )
        raise JobError(
            f"There is no column to compare. The left has {left}, and the right has {right}. "
            "Check 'fields', 'ignore' and the files' separators, pair names with 'rename', or set 'allow_empty'."
        )
