"""The `megadiff` command, run in this process, which is many times faster than starting one."""

from subprocess import CompletedProcess

from typer.testing import CliRunner

from airflow_provider_megadiff.cli.commands import app


def run_command(*arguments):
    """Run a command in the working folder, and return its status and output as `subprocess.run` does."""
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return CompletedProcess(arguments, done.exit_code, done.stdout, done.stderr)
