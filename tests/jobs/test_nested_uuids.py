"""Arrow cannot build a list of UUIDs from Python values, not even an empty one."""

from uuid import UUID

from airflow_provider_megadiff import compact, compare, ingest, repair
from tests.support.postgres import execute

TAGS = f"'{{{UUID(int=1)}}}'"


def create_table(postgres, name):
    execute(postgres, f"create table {name} (id int primary key, tags uuid[]); insert into {name} values (1, {TAGS})")
    return {"type": "postgres", "url": postgres, "table": name}


def test_a_repair_that_only_inserts(postgres, name, tmp_path):
    source, target = create_table(postgres, f"{name}_source"), create_table(postgres, name)
    execute(postgres, f"insert into {name}_source values (2, {TAGS})")
    result = repair(source, right=target, out=tmp_path, apply=True)
    assert (result.inserted, result.remaining) == (1, 0)


def test_a_compaction_that_checks_the_keys_of_its_sink(postgres, name, tmp_path):
    source = create_table(postgres, name)
    increment, snapshot = ({"type": "parquet", "path": tmp_path / folder} for folder in ("increment", "snapshot"))
    ingest(source=source, steps=[{"type": "tag", "primary_key": ["id"]}], sink=increment)
    for _ in range(2):
        compact(sources=[increment["path"]], sink=snapshot)
    assert compare(source, snapshot["path"]).passed
