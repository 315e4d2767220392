"""The options that several commands share, and the functions that parse them."""

import argparse
from contextlib import suppress
from typing import Annotated, Any

from typer import Option
from typer.core import TyperCommand

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.hooks import resolve

SOURCE_HELP = "A path, a glob in quotes, a URL, or a source as inline JSON."

AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Engine = Annotated[str | None, Option(metavar="embedded|spark", help="The engine that runs the job.")]
Method = Annotated[
    str | None,
    Option(metavar="rows|digest", help="With digest, fetch only the parts of two PostgreSQL tables that disagree."),
]
MemoryLimit = Annotated[
    str | None, Option(metavar="SIZE", help="The memory to use, such as 1GB. The default is half of the machine's.")
]
Fields = Annotated[list[str] | None, Option(metavar="a,b", help="Use only these top-level fields. May be repeated.")]
Variables = Annotated[
    list[str] | None, Option("--var", metavar="NAME=VALUE", help="A value for {{NAME}} in the job file.")
]
Input = Annotated[
    list[str] | None, Option("--input", metavar="PATH", help="Read this instead of the job's own source.")
]
Dataset = Annotated[str | None, Option(metavar="DIR", help="Write the dataset here instead of to the job's sink.")]
AllowEmpty = Annotated[bool, Option("--allow-empty", help="Allow an empty result to replace a dataset that has rows.")]


def parse_rule(text: str) -> Any:
    """Parse the YAML of one `--rule`, which may be a line copied from a job file's list."""
    from airflow_provider_megadiff.spec.yaml_text import parse_yaml

    rule = parse_yaml(text, "--rule")
    return rule[0] if isinstance(rule, list) and len(rule) == 1 else rule


def parse_fields(lists: list[str] | None) -> list[str] | None:
    """Split each `--fields` at its commas, and return all the names."""
    if not lists:
        return None
    return [name.strip() for names in lists for name in names.split(",")]


def single_input(paths: list[str] | None) -> str | None:
    """Return the `--input`, and refuse a second: if the last one won, the rows of the others would be lost."""
    if paths and len(paths) > 1:
        raise JobError("--input is given more than once. Name a folder, or a glob in quotes.")
    return paths[0] if paths else None


def parse_variables(assignments: list[str] | None) -> dict[str, str]:
    """Parse each `--var NAME=VALUE`."""
    found = {}
    for assignment in assignments or ():
        name, equals, value = assignment.partition("=")
        if not (name and equals):
            raise JobError("Write each --var as NAME=VALUE.")
        if name in found:
            raise JobError(f"--var {name} is given more than once. A variable has one value in a run.")
        found[name] = value
    return found


class CompareCommand(TyperCommand):
    """A command that removes the previous result from `--out` even when its options cannot be parsed.

    Otherwise a mistyped option would leave an old verdict that looks like this run's.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse the options, and remove the previous result if that fails."""
        given = list(args)  # parsing empties the list
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            if getattr(error, "exit_code", None) == 0:  # --help
                raise
            from airflow_provider_megadiff.jobs.compare.previous import remove_result_if_invalid

            with remove_result_if_invalid(*_known_options(given), resolve):
                raise


def _known_options(args: list[str]) -> tuple[str | None, dict[str, str], dict[str, str | None]]:
    """Extract the job file, its variables, the result folder and the sources, and ignore all other options."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for name in ("--job", "--out", "--junit", "left", "right"):
        parser.add_argument(name, nargs="?")
    parser.add_argument("--var", nargs="?", action="append", default=[])
    known, _ = parser.parse_known_args(args)
    variables: dict[str, str] = {}
    with suppress(JobError):
        variables = parse_variables(list(filter(None, known.var)))
    return known.job, variables, {"out": known.out, "junit": known.junit, "left": known.left, "right": known.right}
