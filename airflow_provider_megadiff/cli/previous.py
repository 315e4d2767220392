"""The compare command, which removes an earlier verdict even when its own options cannot be parsed."""

import argparse
from contextlib import suppress
from typing import Any

from typer.core import TyperCommand

from airflow_provider_megadiff.cli import options
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.hooks import resolve


class CompareCommand(TyperCommand):
    """A misspelt option ends a run before the command's function is called."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = list(args)  # parsing uses them up
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            if getattr(error, "exit_code", None) == 0:  # --help
                raise
            from airflow_provider_megadiff.jobs.compare.previous import remove_result_if_invalid

            with remove_result_if_invalid(*_known_options(given), resolve):
                raise


def _known_options(args: list[str]) -> tuple[str | None, dict[str, str], dict[str, str | None]]:
    """Pick out the job file, its variables, and the settings that say where results go and where sources lie."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for name in ("--job", "--out", "left", "right"):
        parser.add_argument(name, nargs="?")
    parser.add_argument("--var", nargs="?", action="append", default=[])
    known, _ = parser.parse_known_args(args)
    variables = {}
    with suppress(JobError):
        variables = options.variables(list(filter(None, known.var)))
    return known.job, variables, {"out": known.out, "left": known.left, "right": known.right}
