"""The commands.

A command is one function here: it takes shared options from `options`, calls a job, and prints with `output`. It
imports the job only when it runs, to keep `--help` fast, and prints nothing but its result to standard output.
"""

import json
import sys
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from airflow_provider_megadiff.cli import options
from airflow_provider_megadiff.cli.output import (
    DIFFERS,
    FAILED,
    handle_errors,
    print_json_lines,
    print_table,
    print_write_counts,
    printing,
)
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.hooks import resolve
from airflow_provider_megadiff.report.progress import watch
from airflow_provider_megadiff.report.visible import show_invisible
from airflow_provider_megadiff.spec.base import absolute

_DEFAULT_TABLE_ROWS = 20

app = Typer(
    help="Move data, and prove that it arrived.",
    epilog="Exit status: 0 on a match or success, 1 if the data differs or fails validation, 2 on an error.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"megadiff {version('airflow-provider-megadiff')}")
        raise Exit


@app.callback()
def _global_options(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Show the version and exit.")] = False,
) -> None:
    pass


@app.command(cls=options.CompareCommand)
@handle_errors()
def compare(
    left: Annotated[str | None, Argument(metavar="LEFT", help=options.SOURCE_HELP)] = None,
    right: Annotated[str | None, Argument(metavar="RIGHT", help="The second source, in any of the same forms.")] = None,
    job: Annotated[
        str | None, Option(metavar="FILE", help="A compare job in YAML or JSON. Options override it.")
    ] = None,
    key: Annotated[
        list[str] | None, Option(metavar="PATH", help="Pair rows by this field. Repeat it for a composite key.")
    ] = None,
    fields: options.Fields = None,
    ignore: Annotated[list[str] | None, Option(metavar="PATH", help="Leave this field out. May be repeated.")] = None,
    rule: Annotated[
        list[str] | None,
        Option(metavar="YAML", help="A rule, such as '{path: price, tolerance: 0.01}'. May be repeated."),
    ] = None,
    keyring: Annotated[
        str | None, Option(metavar="FILE", help="Compare encrypted fields by their decrypted values.")
    ] = None,
    timezone: Annotated[
        str | None, Option(metavar="ZONE", help="The time zone of timestamps that have none. The default is UTC.")
    ] = None,
    now: Annotated[
        str | None, Option(metavar="ISO", help="The time that the sources' steps take as the present.")
    ] = None,
    count_only: Annotated[bool, Option("--count-only", help="Compare only the numbers of rows.")] = False,
    method: options.Method = None,
    allow_empty: Annotated[bool, Option("--allow-empty", help="Let two empty sides match.")] = False,
    max_differing_rows: Annotated[int | None, Option(metavar="N", help="Exit with 0 if at most N rows differ.")] = None,
    max_differing_share: Annotated[
        str | None, Option(metavar="SHARE", help="The same limit as a share of the rows, such as 0.001.")
    ] = None,
    out: Annotated[
        str | None, Option(metavar="DIR", help="Save the report, the summary and the whole difference.")
    ] = None,
    as_json: options.AsJson = False,
    var: options.Variables = None,
    engine: options.Engine = None,
    memory_limit: options.MemoryLimit = None,
) -> None:
    """Compare two sources, and say where and why they differ."""
    from airflow_provider_megadiff.jobs.compare.previous import remove_result_if_invalid
    from airflow_provider_megadiff.jobs.compare.run import compare
    from airflow_provider_megadiff.jobs.load import Settings, build_job
    from airflow_provider_megadiff.spec.compare import CompareJob, Rule

    sources, variables = {"left": left, "right": right}, dict[str, str]()
    with remove_result_if_invalid(job, variables, sources | {"out": out}, resolve):
        if job is None and right is None:
            raise JobError("Name two sources, or a job file with --job.")
        variables.update(options.parse_variables(var))
        spec = build_job(CompareJob, job, variables, sources)
        rules: list[Rule | Settings] = [*spec.rules, *map(options.parse_rule, rule or ())]
    with watch() as monitor:
        comparison = compare(
            job=spec,
            variables=variables,
            keys=key,
            fields=options.parse_fields(fields),
            ignore=[*spec.ignore, *(ignore or ())],
            rules=rules,
            keyring=None if keyring is None else {"path": keyring},
            timezone=timezone,
            now=now,
            count_only=count_only or None,
            method=method,
            allow_empty=allow_empty or None,
            max_differing_rows=max_differing_rows,
            max_differing_share=max_differing_share,
            out=out,
            engine=engine,
            memory_limit=memory_limit,
            keep_rows=False,
            resolve=resolve,
            monitor=monitor,
        )
    with printing():
        if as_json:
            print(json.dumps(comparison.summary.to_dict()))
        else:
            from airflow_provider_megadiff.report.terminal import print_summary

            print_summary(comparison.summary, comparison.evidence, comparison.report_path)
    sys.exit(0 if comparison.passed else DIFFERS)


@app.command()
@handle_errors()
def explain(
    folder: Annotated[str, Argument(metavar="DIR", help="The --out folder of a comparison.")],
    key: Annotated[list[str], Option(metavar="VALUE", help="The key's value. Repeat it for a composite key.")],
) -> None:
    """Print what a saved comparison holds for one key."""
    from airflow_provider_megadiff.jobs.compare.explain import explain_key

    explanation = explain_key(absolute(folder), key, resolve)
    with printing():
        print(explanation.to_text())


@app.command(cls=options.CompareCommand)
@handle_errors()
def reconcile(
    left: Annotated[
        str | None, Argument(metavar="LEFT", help="A database URL, a folder, or a side as inline JSON.")
    ] = None,
    right: Annotated[str | None, Argument(metavar="RIGHT", help="The second side, in any of the same forms.")] = None,
    job: Annotated[
        str | None, Option(metavar="FILE", help="A reconcile job in YAML or JSON. Options override it.")
    ] = None,
    include: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Compare only these tables. May be repeated.")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Leave these tables out. May be repeated.")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="PATH", help="Leave this field out of every table. May be repeated.")
    ] = None,
    rule: Annotated[list[str] | None, Option(metavar="YAML", help="A rule for every table. May be repeated.")] = None,
    count_only: Annotated[bool, Option("--count-only", help="Compare only the numbers of rows.")] = False,
    method: options.Method = None,
    fail_on_structure: Annotated[
        bool, Option("--fail-on-structure", help="Count differences in keys, nullability and sequences too.")
    ] = False,
    max_tables: Annotated[int | None, Option(metavar="N", help="Compare N tables at once. The default is 4.")] = None,
    max_connections: Annotated[
        int | None, Option(metavar="N", help="Open at most N connections at once. The default is 24.")
    ] = None,
    out: Annotated[
        str | None, Option(metavar="DIR", help="Save the report, the summary and each table's result.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Keep the tables that finished in --out.")] = False,
    junit: Annotated[str | None, Option(metavar="FILE", help="Save the result as JUnit XML.")] = None,
    as_json: options.AsJson = False,
    var: options.Variables = None,
    engine: options.Engine = None,
    memory_limit: options.MemoryLimit = None,
) -> None:
    """Compare every table of two databases or folders, and give one verdict."""
    from airflow_provider_megadiff.jobs.compare.previous import remove_result_if_invalid
    from airflow_provider_megadiff.jobs.load import Settings, build_job
    from airflow_provider_megadiff.jobs.reconcile.run import reconcile
    from airflow_provider_megadiff.report.reconcile_text import format_progress, format_reconciliation
    from airflow_provider_megadiff.spec.compare import Rule
    from airflow_provider_megadiff.spec.reconcile import ReconcileJob

    places, variables = {"left": left, "right": right, "out": out, "junit": junit}, dict[str, str]()
    with remove_result_if_invalid(job, variables, places, resolve):
        if job is None and right is None:
            raise JobError("Name two databases or folders, or a job file with --job.")
        variables.update(options.parse_variables(var))
        spec = build_job(ReconcileJob, job, variables, places)
        rules: list[Rule | Settings] = [*spec.rules, *map(options.parse_rule, rule or ())]
    with watch() as monitor:
        result = reconcile(
            job=spec,
            variables=variables,
            include=include,
            exclude=[*spec.exclude, *(exclude or ())],
            ignore=[*spec.ignore, *(ignore or ())],
            rules=rules,
            count_only=count_only or None,
            method=method,
            fail_on_structure=fail_on_structure or None,
            max_tables=max_tables,
            max_connections=max_connections,
            resume=resume or None,
            engine=engine,
            memory_limit=memory_limit,
            resolve=resolve,
            monitor=monitor,
            on_table=lambda *progress: print(format_progress(*progress), file=sys.stderr),
        )
    with printing():
        if as_json:
            print(json.dumps(result.summary.to_dict()))
        else:
            print(format_reconciliation(result.summary))
            if result.report_path:
                print(f"\nReport: {show_invisible(result.report_path)}")
    sys.exit(FAILED if result.summary.counts["error"] else 0 if result.passed else DIFFERS)


@app.command()
@handle_errors()
def tables(
    side: Annotated[str, Argument(metavar="SIDE", help="A database URL, a folder, or a side as inline JSON.")],
    exclude: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Leave these tables out. May be repeated.")
    ] = None,
) -> None:
    """List the tables of a database, each after those that it refers to."""
    from airflow_provider_megadiff.jobs.reconcile.order import list_parents_first

    names = list_parents_first(side, exclude or (), resolve)
    with printing():
        sys.stdout.writelines(f"{show_invisible(name)}\n" for name in names)


@app.command()
@handle_errors()
def repair(
    job: Annotated[str, Option(metavar="FILE", help="A compare job, whose right side is the table to repair.")],
    out: Annotated[str, Option(metavar="DIR", help="Save the plan, the undo file and the comparison afterwards.")],
    apply: Annotated[bool, Option("--apply", help="Write to the table. Without it, only the plan is saved.")] = False,
    delete: Annotated[bool, Option("--delete", help="Also delete the rows that only the table has.")] = False,
    max_rows: Annotated[
        int | None, Option(metavar="N", help="Refuse if more than N rows differ. The default is 10,000.")
    ] = None,
    undo: Annotated[str | None, Option(metavar="FILE", help="Take back the repair that saved this undo file.")] = None,
    keyring: Annotated[
        str | None, Option(metavar="FILE", help="The keys for encrypted fields, and for the undo file.")
    ] = None,
    as_json: options.AsJson = False,
    var: options.Variables = None,
    engine: options.Engine = None,
    memory_limit: options.MemoryLimit = None,
) -> None:
    """Make a PostgreSQL or DynamoDB table equal another source. By default this is a dry run."""
    from airflow_provider_megadiff.jobs.repair.run import repair

    with watch() as monitor:
        result = repair(
            job=job,
            variables=options.parse_variables(var),
            out=out,
            apply=apply,
            delete=delete,
            max_rows=max_rows,
            undo=undo,
            keyring=None if keyring is None else {"path": keyring},
            engine=engine,
            memory_limit=memory_limit,
            resolve=resolve,
            monitor=monitor,
        )
    with printing():
        print(json.dumps(result.to_dict()) if as_json else "\n".join(map(show_invisible, result.describe())))
    sys.exit(DIFFERS if result.remaining else 0)


@app.command()
@handle_errors()
def ingest(
    file: Annotated[str, Argument(metavar="FILE", help="An ingest job: .yaml, .json or .pull.")],
    input_: options.Input = None,
    out: options.Dataset = None,
    var: options.Variables = None,
    now: Annotated[str | None, Option(metavar="ISO", help="The current time to use in derived fields.")] = None,
    allow_empty: options.AllowEmpty = False,
    as_json: options.AsJson = False,
    engine: options.Engine = None,
    memory_limit: options.MemoryLimit = None,
) -> None:
    """Load a source into files or a table, through a job's steps."""
    from airflow_provider_megadiff.jobs.ingest.run import ingest
    from airflow_provider_megadiff.jobs.load import load_ingest_job

    variables = options.parse_variables(var)
    job = load_ingest_job(file, variables, options.single_input(input_), out)
    if allow_empty:
        job = job.with_settings(sink=job.sink.with_settings(allow_empty=True))
    with watch() as monitor:
        result = ingest(
            job=job,
            variables=variables,
            now=now,
            engine=engine,
            memory_limit=memory_limit,
            resolve=resolve,
            monitor=monitor,
        )
    print_write_counts(result, as_json)


@app.command()
@handle_errors()
def compact(
    datasets: Annotated[list[str], Argument(metavar="DATASET", help="Datasets with the same key and delta tags.")],
    out: Annotated[str, Option(metavar="DIR", help="Where to write. It may be one of the inputs.")],
    replace: Annotated[bool, Option("--replace", help="Replace --out even if that deletes some of its keys.")] = False,
    allow_empty: options.AllowEmpty = False,
    as_json: options.AsJson = False,
    engine: options.Engine = None,
    memory_limit: options.MemoryLimit = None,
) -> None:
    """Merge datasets, and keep the latest row of each key."""
    from airflow_provider_megadiff.jobs.compact.run import compact

    with watch() as monitor:
        result = compact(
            sources=datasets,
            sink={"path": absolute(out), "replace": replace, "allow_empty": allow_empty},
            engine=engine,
            memory_limit=memory_limit,
            resolve=resolve,
            monitor=monitor,
        )
    print_write_counts(result, as_json)


@app.command()
@handle_errors()
def show(
    source: Annotated[str, Argument(metavar="SOURCE", help=options.SOURCE_HELP)],
    fields: options.Fields = None,
    limit: Annotated[
        int | None, Option(metavar="N", min=0, help="Print at most N rows. A table shows 20 by default.")
    ] = None,
    jsonl: Annotated[bool, Option("--jsonl", help="Print every row as canonical JSON.")] = False,
    reveal: Annotated[bool, Option("--reveal", help="Print protected values too.")] = False,
) -> None:
    """Print a source as it is compared: each value as canonical text."""
    from airflow_provider_megadiff.jobs.show import all_strings, stream_strings

    names = options.parse_fields(fields)
    with printing():
        if jsonl:
            stream_strings(source, print_json_lines, fields=names, limit=limit, reveal=reveal, resolve=resolve)
            return
        row_count = _DEFAULT_TABLE_ROWS if limit is None else limit
        table = all_strings(source, fields=names, limit=row_count + 1, reveal=reveal, resolve=resolve)
        print_table(table[:row_count])
        if table.num_rows > row_count:
            print("There are more rows. Use --limit or --jsonl.", file=sys.stderr)


@app.command()
@handle_errors()
def keygen(file: Annotated[str, Argument(metavar="FILE", help="The keyring file.")]) -> None:
    """Create a keyring, or add a new active key to it."""
    from airflow_provider_megadiff.crypto.keyring import keygen

    active = keygen(file)
    with printing():
        print(f"The active key of {show_invisible(file)} is now {active}.")


@app.command()
@handle_errors()
def translate(
    file: Annotated[str, Argument(metavar="FILE", help="A DIL or Gobblin .pull file.")],
    input_: options.Input = None,
    out: options.Dataset = None,
    var: options.Variables = None,
) -> None:
    """Convert a .pull job to a megadiff job, and print it as YAML."""
    from airflow_provider_megadiff.dil import as_yaml

    job = as_yaml(file, options.parse_variables(var), options.single_input(input_), out)
    with printing():
        sys.stdout.buffer.write(job.encode())
