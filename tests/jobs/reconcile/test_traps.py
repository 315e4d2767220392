"""Tables that could be passed over, or match without proof."""

import shutil

import pyarrow as pa
import pytest
from deltalake import write_deltalake

import airflow_provider_megadiff as md
from tests.support.jdbc import JARS
from tests.support.lakes import iceberg_catalog
from tests.support.mariadb import PASSWORD, execute_mysql
from tests.support.postgres import execute
from tests.support.reconcile import get_states, make_shops, run_sqlite


def test_lake_tables_are_found_in_a_folder(tmp_path):
    rows = pa.table({"id": [1, 2]})
    table = iceberg_catalog(tmp_path).create_table("shop.orders", rows.schema, str(tmp_path / "lake/orders"))
    table.append(pa.table({"id": [9]}))
    table.overwrite(rows)
    write_deltalake(tmp_path / "lake/items", rows)
    script = "".join(
        f"CREATE TABLE {name} (id INT); INSERT INTO {name} VALUES (1), (2);" for name in ("orders", "items")
    )
    other, lake = run_sqlite(tmp_path / "db", script), {"path": tmp_path / "lake", "exclude": "*.tmp"}
    result = md.reconcile(lake, other, out=tmp_path / "out")
    assert get_states(result) == {"items": "match", "orders": "match"}
    assert result.tables["orders"].summary.sources["left"].snapshot == str(table.current_snapshot().snapshot_id)
    assert md.reconcile({"type": "iceberg", "path": tmp_path / "lake"}, other, include="orders").matches

    table.append(pa.table({"id": [3]}))
    assert md.compare(job=tmp_path / "out/tables/orders/job.yaml").summary.left_only == 1
    newest = max((tmp_path / "lake/orders/metadata").glob("*.metadata.json"))
    shutil.copy(newest, newest.with_name(f"{newest.name[:5]}-abc.metadata.json"))
    assert "two metadata files of one version" in md.reconcile(lake, other).tables["orders"].error


def test_an_invisible_column_is_never_passed_over(mysql, tmp_path, name):
    create = "CREATE TABLE t (id int PRIMARY KEY, hidden int INVISIBLE)"
    execute_mysql(mysql, f"CREATE DATABASE {name}", f"USE {name}", create, "INSERT INTO t (id, hidden) VALUES (1, 2)")
    other = run_sqlite(tmp_path / "db", "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    assert md.reconcile(mysql | {"schema": name}, other).tables["t"].summary.columns_left_only == ["hidden"]
    url = f"jdbc:mariadb://{mysql['url'].rpartition('@')[2]}"
    jdbc = {"type": "jdbc", "url": url, "jars": JARS["mariadb"], "user": "app", "password": PASSWORD, "schema": name}
    assert "did not give the column 'hidden'" in md.reconcile(jdbc, other).tables["t"].error


def test_one_database_under_two_names_is_noticed(postgres, name):
    execute(postgres, f"CREATE SCHEMA {name}; CREATE TABLE {name}.t (id int)")
    left = {"type": "sql", "url": postgres, "schema": name}
    right = {"type": "postgres", "url": f"{postgres}?connect_timeout=20", "schema": name}
    assert "the same source on both sides" in repr(md.reconcile(left, right))


def test_an_error_brings_no_masked_value_into_the_summary(tmp_path):
    tables = {"customers": {"left": {"steps": [{"type": "cast", "columns": {"email": "long"}}]}}}
    result = md.reconcile(*make_shops(tmp_path), tables=tables, rules=[{"path": "email", "mask": True}])
    assert "email" in result.tables["customers"].error
    assert "example.org" not in result.summary.model_dump_json()


def test_spark_keeps_to_the_cap_on_connections(postgres, name, spark):
    execute(postgres, f"CREATE SCHEMA {name}; CREATE TABLE {name}.t AS SELECT generate_series(1, 64) id")
    side = {"type": "sql", "url": postgres, "schema": name, "partitions": 8, "partition_column": "id"}
    tracker = spark.sparkContext.statusTracker()
    earlier = set(tracker.getJobIdsForGroup())
    assert md.reconcile(side, side, engine={"type": "spark", "partitions": 1}, max_connections=4).matches
    jobs = [tracker.getJobInfo(job) for job in set(tracker.getJobIdsForGroup()) - earlier]
    stages = [tracker.getStageInfo(stage) for job in jobs for stage in job.stageIds]
    assert max(stage.numTasks for stage in stages if stage) == 2
    with pytest.raises(md.JobError, match="at least 4"):
        md.reconcile(side, side, engine="spark", max_connections=3)
