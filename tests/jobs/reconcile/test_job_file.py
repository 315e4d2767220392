"""The job file that each table gets: it runs, and holds no secret and no protected value."""

import pytest

import airflow_provider_megadiff as md
from airflow_provider_megadiff.jobs.reconcile.job_file import build_job_file
from tests.support.reconcile import get_states, make_shops, run_sqlite

SQL = {"type": "sql", "conn_id": "db"}
TABLE = SQL | {"table": "t"}
MASK = [{"path": "email", "mask": True}]


def keep_where(expression, **more):
    return {"type": "filter", "where": expression, **more}


def derive(**field):
    return {"type": "derive", "fields": [field]}


@pytest.mark.parametrize("name", ["a{{x}}", "{{{ x }}}", "{{ '{{' }}", "{{"])
def test_braces_in_a_name_are_no_variable(tmp_path, name):
    create = f'CREATE TABLE "{name}" ("{name}" INTEGER PRIMARY KEY, v); INSERT INTO "{name}" VALUES (1, 2)'
    sides = [run_sqlite(tmp_path / file, create) for file in ("old.db", "new.db")]
    table = md.reconcile(*sides, out=tmp_path / "out").tables[name]
    again = md.compare(job=tmp_path / "out" / "tables" / table.folder / "job.yaml", variables={"x": "other"})
    assert (table.state, again.summary.equal, again.summary.keys) == ("match", 1, table.summary.keys)


@pytest.mark.parametrize(
    "left",
    [
        SQL | {"query": "SELECT * FROM t WHERE EMAIL <> 'hush'"},
        SQL | {"query": "SELECT pgp_sym_decrypt(card, 'hush') FROM t"},
        SQL | {"query": "SELECT * FROM dblink('host=db password=hush', 'TABLE t') AS t (id int)"},
        SQL | {"query": "SELECT * FROM t WHERE mail <> 'hush'", "rename": {"mail": "email"}},
        TABLE | {"steps": [keep_where("email <> 'hush' -- hush")]},
        TABLE | {"steps": [keep_where("email <> ${a}", parameters={"a": "hush"})]},
        TABLE | {"steps": [derive(name="login", sql="lower(email)"), keep_where("login <> $$hush$$")]},
        TABLE | {"steps": [derive(name="email", value="hush")]},
        TABLE | {"protect": "pin", "steps": [keep_where("pin <> 4711")]},
        TABLE | {"protect": "pin", "partition_column": "pin", "lower_bound": 4711},
        TABLE | {"protect": "*.pin", "steps": [keep_where("profile.pin <> 4711")]},
        TABLE | {"steps": [{"type": "python", "function": "shop:fix", "options": {"skip": ["hush"]}}]},
        {
            "type": "dynamodb",
            "table": "t",
            "filter": {"expression": "#e <> :v", "names": {"#e": "email"}, "values": {":v": "hush"}},
        },
    ],
)
def test_what_may_be_secret_or_protected_is_withheld(left):
    text = build_job_file(md.CompareJob(left=left, right=TABLE, rules=MASK), {}).text
    assert "hush" not in text
    assert "4711" not in text


def test_a_secret_is_withheld_at_any_depth():
    baseline = {"source": {"type": "sql", "table": "t", "url": "mysql://ann:hush@db/shop"}}
    steps = [
        {"type": "python", "function": "shop:fix", "options": {"api_key": "hush", "mode": "fast"}},
        {"type": "validate", "rate": {"at_least": 1, "against": [baseline]}},
    ]
    left = TABLE | {"steps": steps, "rename": {"password": "password_hash"}}
    job = md.CompareJob(left=left, right=TABLE, keyring={"path": "https://host/keys.json?sig=hush"})
    text = build_job_file(job, {}).text
    assert [word in text for word in ("hush", "***", "mode: fast", "password: password_hash")] == [0, 0, 1, 1]


def test_other_literals_stay_and_withheld_ones_are_variables(tmp_path):
    sides = make_shops(tmp_path)
    own = {"steps": [keep_where("id > 0"), keep_where("email <> 'bo@example.org'")]}
    settings = {"include": "customers", "rules": MASK, "tables": {"customers": {"left": own}}, "out": tmp_path / "out"}
    assert md.reconcile(*sides, **settings).tables["customers"].summary.right_only == 1
    file = tmp_path / "out/tables/customers/job.yaml"
    assert ("id > 0" in file.read_text(), "example" in file.read_text()) == (True, False)
    assert md.compare(job=file, variables={"left_1": "bo@example.org"}).summary.right_only == 1
    own["steps"][1] = keep_where("email <> 'nobody'")
    assert get_states(md.reconcile(*sides, **settings, resume=True))["customers"] == "match"


def test_a_literal_for_a_field_that_tags_protect_is_withheld(tmp_path):
    (tmp_path / "users.csv").write_text("id,email\n1,ann@example.org\n")
    for side in ("old", "new"):
        source = {"type": "csv", "path": tmp_path / "users.csv", "protect": "email"}
        md.ingest(source=source, sink={"type": "parquet", "path": tmp_path / side / "users"})
    tables = {"users": {"left": {"steps": [keep_where("email <> 'hush'")]}}}
    assert md.reconcile(tmp_path / "old", tmp_path / "new", tables=tables, out=tmp_path / "out").matches
    assert "hush" not in (tmp_path / "out/tables/users/job.yaml").read_text()


def test_resume_notices_another_variable_and_a_new_column(tmp_path):
    sides = make_shops(tmp_path)
    settings = {"tables": {"orders": {"left": {"steps": [keep_where("total > {{least}}")]}}}, "out": tmp_path / "out"}
    assert md.reconcile(*sides, **settings, variables={"least": "0"}).matches
    assert md.reconcile(*sides, **settings, variables={"least": "0"}, resume=True).tables["orders"].resumed
    run_sqlite(tmp_path / "old.db", "ALTER TABLE log ADD level")
    states = get_states(md.reconcile(*sides, **settings, variables={"least": "10"}, resume=True))
    assert states == {"customers": "match", "log": "differ", "orders": "differ", "unused": "match"}


def test_the_saved_job_also_refuses_to_compare_no_column(tmp_path):
    md.reconcile(*make_shops(tmp_path), tables={"log": {"ignore": "*"}}, out=tmp_path / "out")
    with pytest.raises(md.JobError, match="No column was compared"):
        md.compare(job=tmp_path / "out/tables/log/job.yaml")
    assert md.compare(job=tmp_path / "out/tables/unused/job.yaml").matches
