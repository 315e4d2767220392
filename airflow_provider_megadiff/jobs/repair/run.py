"""Repair the right side of a comparison, or undo a repair."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from posixpath import join
from typing import Any, Never

from airflow_provider_megadiff.crypto.hashing import is_hash
from airflow_provider_megadiff.crypto.keyring import Keyring, load_keyring
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.fs.paths import FilePath, locate
from airflow_provider_megadiff.jobs.compare.previous import remove_previous_result
from airflow_provider_megadiff.jobs.compare.run import compare_in
from airflow_provider_megadiff.jobs.load import EngineLike, NamesLike, PathLike, Settings, build_job, pick_settings
from airflow_provider_megadiff.jobs.repair.files import COMPARISON, PLAN, SCRIPT, UndoFile, describe_target, save_plan
from airflow_provider_megadiff.jobs.repair.plan import ChangedRow, RepairPlan, SkippedRow, plan_repair
from airflow_provider_megadiff.jobs.repair.rows import Difference, find_difference
from airflow_provider_megadiff.jobs.session import Run, Session
from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.plurals import format_count
from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.compare import CompareJob, Rule
from airflow_provider_megadiff.spec.overlap import reads
from airflow_provider_megadiff.spec.repair import RepairOptions
from airflow_provider_megadiff.spec.source import SourceLike
from airflow_provider_megadiff.spec.steps import KeyringRef
from airflow_provider_megadiff.spec.store import Capability
from airflow_provider_megadiff.spec.summary import SIDES, Summary
from airflow_provider_megadiff.stores.registry import open_repair_target
from airflow_provider_megadiff.stores.repair import Outcomes, RepairTarget
from airflow_provider_megadiff.values.schema import find_name, path_among

_HIDDEN_KEY = '["<masked>"]'


@dataclass(frozen=True)
class RepairResult:
    """What a repair did or, in a dry run, would do. Counts are of rows.

    Attributes:
        applied: Whether it was allowed to write.
        inserted: The rows that the target lacked.
        updated: The rows in which some columns were changed.
        deleted: The rows that only the target had.
        skipped_rows: The rows that were left as they are, each with its cause.
        remaining: The rows that still differ. After a dry run, that is all of them.
        one_sided_columns: The columns that only one side has. A repair does not change a table's structure.
        plan_path: The saved plan.
        undo_path: The file that undoes the repair, if anything was written.
        summary: The comparison after the repair, if anything was written.
        changed_rows: The rows that were written, or in a dry run would be.
        rows: The equal and the differing rows that the repair found, together.
        digest_fallback: Why all the rows were read, although the job asks for digests.
    """

    applied: bool
    inserted: int
    updated: int
    deleted: int
    skipped_rows: Sequence[SkippedRow] = field(repr=False)
    remaining: int
    plan_path: str
    one_sided_columns: Sequence[str] = ()
    undo_path: str | None = None
    summary: Summary | None = field(default=None, repr=False)
    changed_rows: Sequence[ChangedRow] = field(default=(), repr=False)
    rows: int = field(default=0, repr=False)
    digest_fallback: str | None = None

    @property
    def skipped(self) -> int:
        """The number of rows that were left as they are."""
        return len(self.skipped_rows)

    @property
    def would_remain(self) -> int:
        """The rows that would still differ if a dry run were applied. After a real run it is `remaining`."""
        return self.remaining if self.applied else self.remaining - self.inserted - self.updated - self.deleted

    def to_dict(self) -> dict[str, Any]:
        """Return the counts, as `--json` prints them."""
        names = ("applied", "inserted", "updated", "deleted", "skipped", "remaining")
        return {"format": 1} | {name: getattr(self, name) for name in names}

    def describe(self) -> list[str]:
        """Return lines of text for a terminal or a log. They hold no data value."""
        verbs = ("Inserted", "updated", "deleted") if self.applied else ("Dry run: would insert", "update", "delete")
        lines = [f"{verbs[0]} {self.inserted:,}, {verbs[1]} {self.updated:,} and {verbs[2]} {self.deleted:,} rows"]
        for (column, cause), rows in Counter((row.column, row.cause) for row in self.skipped_rows).most_common(10):
            lines.append(f"Skipped {format_count(rows, 'row')}{f', column {column!r}' if column else ''}: {cause}")
        verb = "differs" if self.remaining == 1 else "differ"
        lines.append(f"{format_count(self.remaining, 'row')} still {verb}" if self.remaining else "No row differs")
        if self.would_remain != self.remaining:
            lines[-1] += f", since nothing was written. Once applied, {self.would_remain:,} would"
        if self.one_sided_columns:
            lines.append(f"Columns on one side only, which were left alone: {', '.join(self.one_sided_columns)}")
        if self.digest_fallback:
            lines.append(f"Digests were not used: {self.digest_fallback}")
        return [*lines, f"Plan: {self.plan_path}", *([f"Undo file: {self.undo_path}"] if self.undo_path else [])]

    def to_html(self) -> str:
        """Render what was done as one self-contained page. Of the data it shows only keys that are not masked."""
        from airflow_provider_megadiff.report.layout import render_page

        headline, *lines = self.describe()
        return render_page(
            "repair.html",
            verdict="differ" if self.remaining else "match",
            headline=headline,
            lines=lines,
            skipped=self.skipped_rows,
            changes=self.changed_rows,
            about="The plan has their values." if self.applied else "None has been written.",
        )


def repair(
    left: SourceLike | None = None,
    right: SourceLike | None = None,
    *,
    out: PathLike,
    out_conn_id: str | None = None,
    apply: bool = False,
    delete: bool = False,
    max_rows: int | None = None,
    undo: PathLike | None = None,
    keys: NamesLike | None = None,
    fields: NamesLike | None = None,
    ignore: NamesLike | None = None,
    rules: Sequence[Rule | Settings] | None = None,
    method: str | None = None,
    keyring: KeyringRef | Settings | None = None,
    timezone: str | None = None,
    now: datetime | str | None = None,
    engine: EngineLike | None = None,
    memory_limit: int | str | None = None,
    temp_folder: PathLike | None = None,
    job: CompareJob | Settings | PathLike | None = None,
    variables: Mapping[str, str] | None = None,
    resolve: Resolver | None = None,
    monitor: Monitor | None = None,
    **unknown: Never,
) -> RepairResult:
    """Make a PostgreSQL or DynamoDB table equal another source. By default this is a dry run.

    Args:
        left: The source whose values are right, in any form that `compare` takes.
        right: The table to repair.
        out: A folder or URL for the plan, the undo file and the comparison afterwards.
        out_conn_id: The connection for `out` and `undo`.
        apply: Write to the table.
        delete: Also delete the rows that only the table has.
        max_rows: Refuse if more rows than this differ. The default is 10,000.
        undo: An undo file. Its changes are taken back, and the left side is not read.
        keys: The columns that pair rows. The default is a tagged key, or else the table's primary key.
        fields: As for `compare`.
        ignore: As for `compare`. An update leaves these alone.
        rules: As for `compare`. An update leaves the values that they forgive alone.
        method: As for `compare`.
        keyring: Decrypts and encrypts fields, and encrypts the undo file if any field is protected.
        timezone: As for `compare`.
        now: As for `compare`.
        engine: What runs the comparisons. The calling process does the writing.
        memory_limit: As for `compare`.
        temp_folder: As for `compare`.
        job: A compare job, as a spec, a dict or a file. The settings that are given here override its own.
        variables: The values of `{{name}}` in a job file, and in derived fields.
        resolve: Looks up a `conn_id`, as `hooks.resolve` does in Airflow.
        monitor: Receives progress, and can cancel the run.
        **unknown: Misspelled settings. Each raises a `JobError` that suggests the right name.

    Returns:
        The counts of rows, and where the plan and the undo file are.

    Raises:
        JobError: The job is wrong, or its right side cannot be repaired.
        DataError: The repair is refused, as when too many rows differ, or it breaks a constraint.
        TransientError: Something failed that a retry may cure. A repair can always be run again.
    """
    arguments = locals()
    options = RepairOptions.parse({n: arguments[n] for n in RepairOptions.model_fields if arguments[n] is not None})
    settings = pick_settings(CompareJob, arguments, unknown) | {"out": None, "out_conn_id": None}
    spec = build_job(CompareJob, job, variables, settings)
    spec = spec.with_settings(out=join(options.out, COMPARISON), out_conn_id=options.out_conn_id)
    _check_job(spec, options)
    with Session(spec, resolve, monitor) as session:
        with session.start(spec) as started:
            run = replace(started, now=spec.now or started.now, variables=variables or {})
            repairer = _Repairer(run, spec, options)
            if options.undo:
                return repairer.undo(UndoFile(locate(options.undo, options.out_conn_id, run.resolve)))
            result, compared = repairer.repair()
        if result.undo_path is None:
            return result
        summary = compare_in(session, compared.with_settings(now=run.now), variables=variables).summary
        return replace(result, remaining=summary.differing_rows, summary=summary)


def _check_job(job: CompareJob, options: RepairOptions) -> None:
    if not job.right.can(Capability.REPAIR):
        raise JobError(
            "The right side of a repair must be a PostgreSQL or DynamoDB table. To change anything else, load it again."
        )
    if job.right.steps:
        raise JobError("The right side has 'steps', so its rows do not map back to a table. Put the steps on the left.")
    if job.count_only:
        raise JobError("A repair needs the values compared. Remove 'count_only'.")
    if any(reads(job.left, join(options.out, name)) for name in (PLAN, SCRIPT)):
        raise JobError("'out' would put the plan among the files of the left source. Name another folder.")


class _Repairer:
    """One run against one target."""

    def __init__(self, run: Run, job: CompareJob, options: RepairOptions) -> None:
        self._run, self._job, self._options = run, job, options
        self._folder: FilePath = locate(options.out, options.out_conn_id, run.resolve)
        for name in (PLAN, SCRIPT):  # an earlier run's must not pass for this one's
            (self._folder / name).remove()
        remove_previous_result(join(options.out, COMPARISON), options.out_conn_id, run.resolve)
        self._keyring: Keyring | None = load_keyring(job.keyring, run.resolve) if job.keyring else None
        self._target: RepairTarget = open_repair_target(job.right, run.resolve)

    def repair(self) -> tuple[RepairResult, CompareJob]:
        """Plan and write. Return the result as it stands before any new comparison, and the job with its keys."""
        found = find_difference(self._run, self._job, self._target, self._options.max_rows)
        plan = plan_repair(self._run, found, self._target, self._keyring, delete=self._options.delete)
        result = self._carry_out(plan, protected=_has_protected_field(found) or _saves_unhashed(found, plan))
        one_sided = [name for names in found.sides.alignment.one_sided.values() for name in names]
        remaining, rows = found.counts.differing - plan.settled, found.counts.equal + found.counts.differing
        result = replace(result, remaining=remaining, one_sided_columns=one_sided, rows=rows)
        return replace(result, digest_fallback=found.sides.digests.fallback), found.job

    def undo(self, file: UndoFile) -> RepairResult:
        """Take back the changes of an earlier run, in the rows that still hold what it wrote."""
        saved, here = file.load(self._keyring), describe_target(self._target)
        if saved.target != here:
            raise JobError(
                f"{file.path} belongs to {json.dumps(saved.target)}, but the job's right side is {json.dumps(here)}. "
                "Use the job of that repair. If the table has only moved, correct 'target' in the file."
            )
        protected = saved.encrypted_changes is not None
        changes = [change.invert() for change in reversed(saved.changes)]
        keys = [_HIDDEN_KEY if protected else json.dumps(list(own.key.values()), ensure_ascii=False) for own in changes]
        result = self._carry_out(RepairPlan(changes, keys), protected=protected)
        return replace(result, remaining=result.skipped if result.applied else len(changes), rows=len(changes))

    def _carry_out(self, plan: RepairPlan, *, protected: bool) -> RepairResult:
        self._target.check(plan.changes)
        save_plan(self._folder, self._target, plan, protected=protected)
        undo_path = None
        if self._options.apply and plan.changes:
            plan, undo_path = self._write(plan, protected=protected)
        actions = Counter(change.action for change in plan.changes)
        counts = actions["insert"], actions["update"], actions["delete"]
        result = RepairResult(self._options.apply, *counts, plan.skipped, 0, str(self._folder / PLAN))
        return replace(result, undo_path=undo_path, changed_rows=plan.list_changed_rows())

    def _write(self, plan: RepairPlan, *, protected: bool) -> tuple[RepairPlan, str]:
        """Save the old rows, and then write. Return what was done, and the undo file."""
        if protected and self._keyring is None:
            raise JobError(
                "The undo file would hold a protected or masked field, so it must be encrypted. "
                "Give the job a 'keyring'. 'megadiff keygen' makes one."
            )
        file, keyring = UndoFile.create_in(self._folder), self._keyring if protected else None
        file.save(self._target, plan.changes, keyring)
        done = RepairPlan(skipped=list(plan.skipped))

        def record(outcomes: Outcomes) -> None:
            for key, change, cause in zip(plan.keys, plan.changes, outcomes, strict=True):
                if cause:
                    done.skipped.append(SkippedRow(key, cause))
                else:
                    done.keys.append(key)
                    done.changes.append(change)
            if any(outcomes):  # an undo must not take back what another writer did
                file.save(self._target, done.changes, keyring)
                save_plan(self._folder, self._target, done, protected=protected)

        self._run.monitor.begin(f"Writing {format_count(len(plan.changes), 'row')} to {self._target.label}")
        self._run.monitor.check()
        self._target.write(plan.changes, record)
        return done, str(file.path)


def _has_protected_field(found: Difference) -> bool:
    """Tell whether any field is masked, protected or encrypted, whether or not it is compared."""
    columns = (column for side in SIDES for column in found.sides.inputs[side].stream.schema.columns)
    job = found.job
    is_named = job.left.protect or job.right.protect or any(rule.mask for rule in job.rules)
    is_named = is_named or any(step.protected_paths() for step in job.left.steps if step.type != "hash")
    return bool(is_named) or any(column.holds_secrets for column in columns)


def _saves_unhashed(found: Difference, plan: RepairPlan) -> bool:
    """Tell whether the old rows may hold, in plain, a field that the left side hashes. A hash itself is no secret."""
    job, names = found.job, found.sides.inputs["right"].stream.schema.names
    hashed = (text for step in job.left.steps if step.type == "hash" for text in step.protected_paths())
    for first, *inner in (path_among(text, names) for text in hashed):
        name = find_name(str(first), names)
        stored = job.right.stored_name(name) if name else None
        values = [change.before.get(stored) for change in plan.changes if change.before and stored]
        if any(inner or not is_hash(_read_text(value)) for value in values if value is not None):
            return True
    return False


def _read_text(stored: object) -> object:
    """Return the string in a DynamoDB attribute. PostgreSQL's values are text already."""
    return stored.get("S") if isinstance(stored, dict) else stored
