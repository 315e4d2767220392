"""PostgreSQL tables in which a write would do something else than it says."""

from datetime import UTC, datetime

import pyarrow as pa
import pytest

from airflow_provider_megadiff import MegadiffError, keygen, repair
from tests.support.postgres import execute


@pytest.fixture
def sql(postgres, name):
    return lambda text: execute(postgres, text.replace("{t}", name))


@pytest.fixture
def fix(postgres, name, tmp_path):
    right = {"type": "postgres", "url": postgres, "table": name}
    return lambda rows, **more: repair(pa.table(rows), right, out=tmp_path / "out", apply=True, delete=True, **more)


def test_a_table_with_heirs_gets_only_updates(sql, fix):
    sql("create table {t} (id int primary key, v text); create table {t}_heir (extra text) inherits ({t})")
    sql("insert into {t}_heir values (1, 'old', 'kept'), (3, 'surplus', 'kept')")
    result = fix({"id": [1, 2], "v": ["new", "lost"]})
    assert [(row.key, "inherit" in row.cause) for row in result.skipped_rows] == [("[3]", True), ("[2]", True)]
    assert sql("table {t}_heir order by id") == [(1, "new", "kept"), (3, "surplus", "kept")]


def test_a_partitioned_table_gets_every_kind_of_write(sql, fix):
    sql("create table {t} (id int primary key) partition by list (id); create table {t}_1 partition of {t} default")
    sql("insert into {t} values (3)")
    result = fix({"id": [2]})
    assert (result.inserted, result.deleted, result.remaining) == (1, 1, 0)


def test_a_write_that_a_trigger_cancels_is_skipped_and_leaves_no_trace(sql, fix):
    sql(
        """create table {t} (id int primary key, gone bool); insert into {t} values (1, false), (2, false);
        create function {t}() returns trigger language plpgsql as $$
            begin update {t} set gone = true where id = old.id; return null; end $$;
        create trigger soft before delete on {t} for each row execute function {t}()"""
    )
    [skipped] = fix({"id": [1], "gone": [False]}).skipped_rows
    assert "a trigger" in skipped.cause
    assert sql("table {t} order by id") == [(1, False), (2, False)]


def test_the_message_of_a_trigger_shows_no_masked_value(sql, fix, tmp_path):
    sql(
        """create table {t} (id int primary key, ssn text);
        create function {t}() returns trigger language plpgsql as $$
            begin raise check_violation using message = 'bad ' || new.ssn; end $$;
        create trigger strict before insert on {t} for each row execute function {t}()"""
    )
    keygen(tmp_path / "keys.json")
    settings = {"rules": [{"path": "ssn", "mask": True}], "keyring": {"path": tmp_path / "keys.json"}}
    with pytest.raises(MegadiffError) as caught:
        fix({"id": [1], "ssn": ["s3cret"]}, **settings)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(("zone", "hour"), [("UTC", 12), ("Europe/Berlin", 14), ("-03:00", 9)])
def test_an_instant_goes_into_a_column_without_a_zone_as_the_time_in_the_jobs(sql, fix, zone, hour):
    sql("create table {t} (id int primary key, at timestamp)")
    assert fix({"id": [1], "at": [datetime(2024, 6, 1, 12, tzinfo=UTC)]}, timezone=zone).remaining == 0
    assert sql("select extract(hour from at)::int from {t}") == [(hour,)]
