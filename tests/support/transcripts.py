"""Runs the commands that a page of the manual shows, and checks what they print."""

import os
import re
import shlex
from string import Template

from tests.support.cli import run_command
from tests.support.docs import blocks

_LOOP = re.compile(r"for (\w+) in (.*?); do\n(.*?)\n\s*done\n", re.DOTALL)


def read_job_files(page):
    """Return a page's YAML blocks by the file name in their first line."""
    return dict(block.removeprefix("# ").split("\n", 1) for block in blocks(page, "yaml"))


def run_transcripts(page, **programs):
    """Run a page's console blocks in the working folder, and return each command's exit status.

    A command may be a `for` loop over one command. `...` stands for any lines of output. `programs` stand in for
    commands other than megadiff, and take their arguments.
    """
    statuses = []
    for example in re.split(r"^\$ ", "".join(blocks(page, "console")).replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        commands, shown = _split_example(example)
        printed = ""
        for command in commands:
            program, *arguments = shlex.split(Template(command).substitute(os.environ))
            if program != "megadiff":
                programs[program](*arguments)
                continue
            done = run_command(*arguments)
            statuses.append(done.returncode)
            printed += done.stderr if done.returncode == 2 else done.stdout
        pattern = "".join(r"(?:.*\n)*?" if line == "..." else f"{re.escape(line)}\n" for line in shown.splitlines())
        assert re.fullmatch(pattern, printed), f"$ {example}\nprinted:\n{printed}"
    return statuses


def _split_example(example):
    """Split an example into its commands and the output that it shows."""
    if loop := _LOOP.match(example):
        name, values, body = loop.groups()
        return [Template(body).safe_substitute({name: value}) for value in values.split()], example[loop.end() :]
    command, _, shown = example.partition("\n")
    return [command], shown
