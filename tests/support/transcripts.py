"""Runs the commands that a page of the manual shows, and checks what they print."""

import os
import re
import shlex
from string import Template

from tests.support.cli import run_command
from tests.support.docs import blocks

_XARGS = " | xargs -I {} "


def read_job_files(page):
    """Return a page's YAML blocks by the file name in their first line."""
    return dict(block.removeprefix("# ").split("\n", 1) for block in blocks(page, "yaml"))


def run_transcripts(page, **programs):
    """Run a page's console blocks in the working folder, and return each command's exit status.

    A command may feed its lines to `xargs -I {}`. `...` stands for any lines of output. `programs` stand in for
    commands other than megadiff, and take their arguments.
    """
    statuses = []
    for example in re.split(r"^\$ ", "".join(blocks(page, "console")).replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        line, _, shown = example.partition("\n")
        printed = ""
        for command in _list_commands(" ".join(line.split()) if "xargs" in line else line):
            program, *arguments = _split_words(command)
            if program != "megadiff":
                programs[program](*arguments)
                continue
            done = run_command(*arguments)
            statuses.append(done.returncode)
            printed += done.stderr if done.returncode == 2 else done.stdout
        pattern = "".join(r"(?:.*\n)*?" if line == "..." else f"{re.escape(line)}\n" for line in shown.splitlines())
        assert re.fullmatch(pattern, printed), f"$ {example}\nprinted:\n{printed}"
    return statuses


def _split_words(command):
    return shlex.split(Template(command).substitute(os.environ))


def _list_commands(line):
    """List the commands that a line runs. What feeds `xargs` is run now."""
    feeder, _, command = line.partition(_XARGS)
    if not command:
        return [line]
    return [command.replace("{}", name) for name in run_command(*_split_words(feeder)[1:]).stdout.splitlines()]
