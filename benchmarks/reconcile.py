"""Two databases of many small tables, on a PostgreSQL server that the benchmark starts."""

import json
from collections.abc import Iterator
from functools import partial

from benchmarks.data import CHANGED, Pair, copy, flat_rows
from benchmarks.harness import Contender, Setup, peer, workload
from benchmarks.postgres import load_postgres
from tests.support.postgres import execute, postgres_server

TABLES = 200
ROWS = 5_000
_DRIFTED_EVERY = 10


@workload("reconcile", memory=True)
def many_tables(setup: Setup) -> Iterator[list[Contender]]:
    """200 PostgreSQL tables of 5,000 flat rows; every tenth has 0.1% changed."""
    versions = {"same": flat_rows(ROWS), "drifted": flat_rows(ROWS, CHANGED)}
    same, drifted = (setup.data(f"reconcile-{name}.csv", partial(copy, query)) for name, query in versions.items())
    pair = Pair.planted(same, drifted, ROWS)
    names = [f"orders_{number:04}" for number in range(setup.size(TABLES))]
    damaged = names[::_DRIFTED_EVERY]

    def verify() -> bool:
        tables = json.loads((setup.out / "summary.json").read_bytes())["tables"]
        found = {table["name"]: {count: table["summary"][count] for count in pair.keyed} for table in tables}
        return found == {name: pair.keyed if name in damaged else dict.fromkeys(pair.keyed, 0) for name in names}

    with postgres_server() as server:
        old, new = (f"{server.removesuffix('postgres')}{name}" for name in ("old", "new"))
        execute(server, "CREATE DATABASE old")
        for name in names:
            load_postgres(old, name, same)
        execute(server, "CREATE DATABASE new TEMPLATE old")
        for name in damaged:
            execute(new, f"DROP TABLE {name}")
            load_postgres(new, name, drifted)
        totals = {side: len(damaged) * int(str(rows)) for side, rows in pair.keyless.items()}
        yield [
            setup.megadiff("reconcile", old, new, expect={"verdict": "differ"}, verify=verify),
            peer("reladiff", "with_reladiff_loop.py", old, new, *names, expect=totals, target=4),
        ]
