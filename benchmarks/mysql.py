"""A table in MariaDB against its copy in PostgreSQL. The benchmark starts both servers, and they share the machine."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Contender, Setup, peer, workload
from benchmarks.postgres import load_postgres, write_orders
from tests.support.mariadb import execute_mysql, mariadb_server, native_source
from tests.support.postgres import postgres_server

_CREATE = """CREATE TABLE orders (id BIGINT PRIMARY KEY, customer_id INT, quantity INT, amount DECIMAL(12, 2),
    score DOUBLE, status VARCHAR(16), token VARCHAR(32), updated_at DATETIME(6), day DATE, active BOOLEAN)"""
_LOAD = """LOAD DATA INFILE '{path}' INTO TABLE orders FIELDS TERMINATED BY ',' IGNORE 1 LINES
    (id, customer_id, @quantity, amount, score, @status, token, updated_at, day, @active)
    SET quantity = NULLIF(@quantity, ''), status = NULLIF(@status, ''), active = @active = 'true'"""


def _load_mariadb(source: dict[str, str], rows: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # the server reads the file itself, perhaps as another user
        path = shutil.copy(rows, Path(folder, "orders.csv"))
        execute_mysql(source, _CREATE, _LOAD.format(path=path), "ANALYZE TABLE orders")


@workload("mysql", memory=True)
def migrated_table(setup: Setup) -> Iterator[list[Contender]]:
    """1M flat rows by key, MariaDB against PostgreSQL; the right side is shuffled, with 0.1% changed."""
    pair = write_orders(setup)
    with mariadb_server(innodb_buffer_pool_size="256M") as server, postgres_server() as postgres_url:
        mariadb = native_source(server)
        _load_mariadb(mariadb, pair.left)
        load_postgres(postgres_url, "orders", pair.right)
        urls = mariadb["url"], postgres_url
        sides = [json.dumps({"type": "sql", "url": url, "table": "orders"}) for url in urls]
        rule = json.dumps({"path": "active", "as": "boolean"})
        yield [
            setup.megadiff("compare", *sides, "--key", "id", "--rule", rule, expect={**pair.keyed, **pair.equal}),
            peer("reladiff", "with_reladiff.py", urls[0], "orders", urls[1], "orders", expect=pair.keyless, target=4),
        ]
