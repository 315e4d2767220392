"""The options that several commands share."""

from typing import Annotated

from typer import Option

from airflow_provider_megadiff.errors import JobError

SOURCE_HELP = "A path, a glob in quotes, a URL, or a source as inline JSON."

AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Engine = Annotated[str | None, Option(metavar="embedded|spark", help="Who runs the job.")]
MemoryLimit = Annotated[str | None, Option(metavar="SIZE", help="Such as 1GB. The default is half of the machine's.")]
Fields = Annotated[list[str] | None, Option(metavar="a,b", help="Only these first-level fields. May be repeated.")]
Variables = Annotated[
    list[str] | None, Option("--var", metavar="NAME=VALUE", help="A value for {{NAME}} in the job file.")
]
Input = Annotated[
    list[str] | None, Option("--input", metavar="PATH", help="Read this instead of the job's own source.")
]
Dataset = Annotated[str | None, Option(metavar="DIR", help="Write the dataset here instead.")]
AllowEmpty = Annotated[bool, Option("--allow-empty", help="Let no rows replace a dataset that has rows.")]


def rule(text: str) -> object:
    from airflow_provider_megadiff.spec.job_files import parse_yaml

    return parse_yaml(text, "--rule")


def field_names(lists: list[str] | None) -> list[str] | None:
    return [name.strip() for names in lists for name in names.split(",")] if lists else None


def one_input(paths: list[str] | None) -> str | None:
    """Were the last to win, as with other options, the rows of the rest would be lost."""
    if paths and len(paths) > 1:
        raise JobError("--input is given more than once. Name a folder, or a glob in quotes.")
    return paths[0] if paths else None


def variables(assignments: list[str] | None) -> dict[str, str]:
    found = {}
    for assignment in assignments or ():
        name, equals, value = assignment.partition("=")
        if not (name and equals):
            raise JobError("Write each --var as NAME=VALUE.")
        if name in found:
            raise JobError(f"--var {name} is given more than once. A variable has one value in a run.")
        found[name] = value
    return found
