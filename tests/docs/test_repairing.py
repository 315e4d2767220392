"""The examples of docs/repairing.md, on a real PostgreSQL."""

import json
import shlex
from glob import glob
from pathlib import Path

from tests.support.cli import run_command
from tests.support.docs import blocks
from tests.support.postgres import execute

PAGE = "docs/repairing.md"


def test_the_examples(postgres, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    execute(postgres, "create table prices (sku text primary key, price numeric(6, 2))")
    execute(postgres, "insert into prices values ('tea', 2.51), ('jam', 9), ('old', 1)")
    Path("prices.csv").write_text("sku,price\ntea,2.50\njam,3.20\nnew,4.00\n")
    Path("prices.yaml").write_text(blocks(PAGE, "yaml")[0])
    statuses = []
    for example in "".join(blocks(PAGE, "console")).split("$ megadiff ")[1:]:
        command, *shown = example.splitlines()
        words = shlex.split(command.replace("$URL", postgres))
        done = run_command(*(glob(word)[0] if "*" in word else word for word in words))
        assert done.stdout.splitlines()[: len(shown)] == shown
        statuses.append(done.returncode)
    assert statuses == [1, 0, 0]
    assert json.loads(Path("out/plan.json").read_text())["format"] == 1
    exec(blocks(PAGE, "python")[0], {"url": postgres})
