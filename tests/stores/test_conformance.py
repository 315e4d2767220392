"""Other projects' cases, with their DynamoDB and SQL sides on real servers."""

import json
from functools import partial
from itertools import count

import pytest

from airflow_provider_megadiff import compare
from tests.support.dynamodb import create_table
from tests.support.jdbc import database, execute_jdbc
from tests.support.megasparkdiff import arrow_table, cases, check_case, dynamodb_settings, render_cases
from tests.support.postgres import execute, load_hard_documents
from tests.support.reading import WITH_SERVERS, read_texts

pytestmark = WITH_SERVERS

_names = (f"case_{number}" for number in count())


def on_dynamodb(moto, side, folder):
    key = {name: next(iter(side["rows"][0][name])) for name in side["key"].values()}
    return create_table(moto, next(_names), side["rows"], key) | dynamodb_settings(side)


def definition(side, types):
    return ", ".join(
        f'"{name}" {types.get(kind, kind)}' for name, kind in zip(side["columns"], side["types"], strict=True)
    )


def on_postgres(url, side, folder):
    table, types = next(_names), {"CLOB": "text", "BLOB": "bytea", "DOUBLE": "float8"}
    execute(url, f"CREATE TABLE {table} ({definition(side, types)})")
    if cells := [cell for row in arrow_table(side).to_pylist() for cell in row.values()]:
        row = f"({', '.join(['%s'] * len(side['columns']))})"
        execute(url, f"INSERT INTO {table} VALUES {', '.join([row] * len(side['rows']))}", cells)
    return {"type": "postgres", "url": url, "table": table}


def on_jdbc(system, side, folder):
    table = next(_names)
    rows = [list(row.values()) for row in arrow_table(side).to_pylist()]
    insert = f"INSERT INTO {table} VALUES ({', '.join('?' * len(side['columns']))})"
    execute_jdbc(database(system), f"CREATE TABLE {table} ({definition(side, {})})", (insert, rows))
    return database(system) | {"table": table}


@pytest.mark.parametrize("case", cases("dynamodb", "table"))
def test_megasparkdiff_on_dynamodb_and_postgres(case, tmp_path, moto, postgres):
    check_case(case, tmp_path, dynamodb=partial(on_dynamodb, moto), table=partial(on_postgres, postgres))


@pytest.mark.parametrize("case", cases("table"))
def test_megasparkdiff_on_jdbc(case, tmp_path, moto):
    systems = iter(["h2", "derby"] if case["left"]["kind"] == "table" else ["derby"])
    check_case(case, tmp_path, dynamodb=partial(on_dynamodb, moto), table=lambda *side: on_jdbc(next(systems), *side))


@pytest.mark.parametrize("case", render_cases("dynamodb"))
def test_megasparkdiff_cells_from_dynamodb(case, moto):
    [row] = read_texts(create_table(moto, next(_names), [{"id": 1, "v": case["value"]}]))
    assert row.get("v") == case.get("upstream_differs", {}).get("corrected", case["rendered"])


def test_the_hard_documents_need_no_rule(postgres):
    left, right, differing = load_hard_documents(postgres)
    with compare(left, right, keys=["id"]) as result:
        changed = {json.loads(key)[0] for key in result.changes.to_arrow()["key"].to_pylist()}
        one_sided = [
            int(n) for rows in (result.left_only, result.right_only) for n in rows.to_arrow()["id"].to_pylist()
        ]
        assert changed | set(one_sided) == differing
        assert (one_sided, result.summary.equal) == ([19, 20], 13)
