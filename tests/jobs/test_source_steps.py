"""Every job reads a source through that source's own `steps`."""

import json

import pyarrow as pa
import pytest

from airflow_provider_megadiff import (
    CastStep,
    CsvSource,
    DataError,
    JobError,
    ValidationFailedError,
    all_strings,
    compact,
    compare,
    ingest,
)
from airflow_provider_megadiff.crypto.keyring import keygen

CAST = {"type": "cast", "columns": {"id": "long", "total": "decimal(8,2)"}, "decimal_mark": ","}
DERIVE = {"type": "derive", "fields": [{"name": "domain", "source": "mail", "type": "regexp", "format": "@(.*)"}]}


@pytest.fixture
def orders(tmp_path):
    path = tmp_path / "orders.csv"
    path.write_text("id;total;mail\n1;1.250,5;ann@a.org\n2;12,5;bob@b.org\n")
    return lambda *steps: {"type": "csv", "path": str(path), "steps": list(steps)}


@pytest.fixture
def keyring(tmp_path):
    keygen(tmp_path / "keys.json")
    return {"path": str(tmp_path / "keys.json")}


def write_lines(path, *rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return str(path)


def load(source, folder, **settings):
    return ingest(source=source, sink={"type": "parquet", "path": str(folder)}, **settings).dataset


def test_the_steps_that_loaded_a_table_prove_it(orders, tmp_path):
    source = orders(CAST, DERIVE, {"type": "tag", "primary_key": "id"})
    loaded = load(source, tmp_path / "out")
    summary = compare(source, loaded).summary
    assert (summary.verdict, summary.equal, summary.keys) == ("match", 2, ["id"])
    (tmp_path / "orders.csv").write_text("id;total;mail\n1;1.250,6;ann@a.org\n2;12,5;bob@b.org\n")
    assert compare(source, loaded).summary.changed == 1


def test_steps_as_specs_and_as_inline_json(orders):
    spec = CsvSource(path=orders()["path"], steps=[CastStep(**CAST)])
    assert spec.settings()["steps"] == [CAST]
    for source in (spec, spec.with_settings(rename={}), json.dumps(orders(CAST))):
        assert all_strings(source)["total"].to_pylist() == ["1250.5", "12.5"]


@pytest.mark.parametrize(
    ("step", "message"),
    [({"type": "kast"}, r"steps\[0\]: unknown type 'kast'"), ({"type": "cast", "colums": {}}, "setting 'colums'")],
)
def test_a_wrong_step_is_named(orders, step, message):
    with pytest.raises(JobError, match=message):
        all_strings(orders(step))


def test_an_ingest_runs_the_steps_of_its_source_first(orders, tmp_path):
    steps = [{"type": "cast", "columns": {"domain": "long"}}]
    with pytest.raises(DataError, match=r"line 2: step 1 \(cast\), field 'domain'"):
        load(orders(DERIVE), tmp_path / "out", steps=steps)


@pytest.mark.parametrize("settings", [{}, {"count_only": True}])
def test_a_rejected_row_fails_a_comparison(orders, settings):
    with pytest.raises(DataError, match=r"orders.csv, line 2: step 1 \(cast\), field 'mail'"):
        compare(orders({"type": "cast", "columns": {"mail": "long"}}), orders(), **settings)


def test_a_failed_validation_fails_a_comparison(orders):
    with pytest.raises(ValidationFailedError, match=r"orders.csv: step 1 \(validate\): the number of rows is 2"):
        compare(orders(), orders({"type": "validate", "min_rows": 3}))


def test_a_key_is_checked_for_repeats_and_its_side_output_is_no_row(orders):
    unique = {"type": "validate", "unique": "id"}
    assert compare(orders(unique), orders()).summary.equal == 2
    with pytest.raises(ValidationFailedError, match=r"must be unique.*line 2.*line 3"):
        compare(orders({"type": "derive", "fields": [{"name": "id", "value": "1"}]}, unique), orders())


def test_encrypt_only_protects_in_a_comparison(orders, keyring, tmp_path):
    loaded = load(orders({"type": "encrypt", "fields": ["mail", "total"], "keyring": keyring}), tmp_path / "out")
    source = orders({"type": "encrypt", "fields": ["mail", "total"], "keyring": {"path": "never-read.json"}})
    assert compare(source, loaded, keyring=keyring).summary.verdict == "match"


def test_protection_follows_steps(orders, tmp_path):
    source = orders(DERIVE, {"type": "encrypt", "fields": "mail", "keyring": {"path": "never-read.json"}})
    other = pa.table({"id": ["1"], "domain": ["c.org"]})
    result = compare(source, other, keys="id", fields="domain", out=str(tmp_path / "result"))
    assert result.summary.changed == 1
    assert "a.org" not in result.to_html()
    assert all_strings(source)["domain"].to_pylist() == ['"<masked>"'] * 2


def test_a_value_that_the_job_masks_is_not_quoted(orders):
    with pytest.raises(DataError, match="the protected value") as error:
        compare(orders({"type": "cast", "columns": {"mail": "long"}}), orders(), rules=[{"path": "mail", "mask": True}])
    assert "ann@" not in str(error.value)


def test_a_misspelled_path_to_encrypt_is_refused(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", {"user": {"mail": "x"}})
    steps = [{"type": "encrypt", "fields": "user.mial", "keyring": {"path": "never-read.json"}}]
    with pytest.raises(JobError, match="matches nothing in any row"):
        all_strings({"path": path, "steps": steps})


def test_steps_see_the_window_the_new_names_and_the_envelope(tmp_path):
    rows = [{"n": 1, "at": "2024-01-01"}, {"n": "x", "at": "2023-01-01"}]
    source = {
        "type": "json",
        "path": write_lines(tmp_path / "a.json", {"page": 7, "rows": rows}),
        "data_field": "rows",
        "rename": {"n": "id"},
        "window": {"field": "at", "start": "2024-01-01", "end": "2025-01-01"},
        "steps": [
            {"type": "cast", "columns": {"id": "long"}, "others": "drop"},
            {"type": "derive", "fields": [{"name": "page", "source": "page"}]},
        ],
    }
    assert all_strings(source).to_pylist() == [{"id": "1", "page": "7"}]
    assert compare(source, load(source, tmp_path / "out")).summary.verdict == "match"


def test_a_step_that_joins_rows_sees_every_file(tmp_path):
    for number in range(3):
        write_lines(tmp_path / f"{number}.jsonl", {"n": number})
    source = {"path": str(tmp_path / "*.jsonl"), "steps": [{"type": "batch", "into": "all"}]}
    assert all_strings(source).to_pylist() == [{"all": '[{"n":0},{"n":1},{"n":2}]'}]


def test_steps_can_make_a_table_of_a_text_file(tmp_path):
    (tmp_path / "a.txt").write_text("id=1\nid=2\n")
    fields = [{"name": "id", "source": "values", "type": "regexp", "format": "=(.*)"}]
    steps = [{"type": "derive", "fields": fields}, {"type": "cast", "columns": {"id": "long"}, "others": "drop"}]
    source = {"type": "text", "path": str(tmp_path / "a.txt"), "steps": steps}
    assert compare(source, pa.table({"id": [2, 3]}), keys="id").summary.equal == 1


def test_compact_applies_steps_and_names_the_source_row(tmp_path):
    rows = [{"id": 1, "v": 1}, {"id": 1, "v": 2}]
    source = {
        "path": write_lines(tmp_path / "a.jsonl", *rows),
        "steps": [{"type": "tag", "primary_key": "id", "delta": "v"}],
    }
    assert all_strings(compact(sources=source, sink=str(tmp_path / "out")).dataset).to_pylist() == [
        {"id": "1", "v": "2"}
    ]
    write_lines(tmp_path / "a.jsonl", *rows, {"id": None, "v": 3})
    with pytest.raises(DataError, match="line 3"):
        compact(sources=source, sink=str(tmp_path / "other"))


@pytest.mark.parametrize(("row", "role"), [({"id": None, "v": 1}, "primary key"), ({"id": 2}, "delta")])
def test_tag_rejects_the_nulls_that_compact_refuses(tmp_path, row, role):
    path = write_lines(tmp_path / "a.jsonl", {"id": 1, "v": 1}, row)
    tag = {"type": "tag", "primary_key": "id", "delta": "v"}
    with pytest.raises(DataError, match=rf"line 2: step 1 \(tag\).* the {role} is null"):
        load(path, tmp_path / "out", steps=[tag])
    loaded = load(path, tmp_path / "out", steps=[tag], quarantine={"type": "jsonl", "path": str(tmp_path / "bad")})
    assert compact(sources=loaded, sink=str(tmp_path / "latest")).rows_written == 1
    assert len(all_strings(load(path, tmp_path / "all", steps=[tag | {"allow_nulls": True}]))) == 2


def test_derive_cuts_a_time_only_when_asked(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", {"at": "2024-05-01T10:30:00Z"})
    field = {"name": "day", "source": "at", "type": "date"}
    with pytest.raises(DataError, match="truncate_times"):
        all_strings({"path": path, "steps": [{"type": "derive", "fields": [field]}]})
    steps = [{"type": "derive", "fields": [field | {"truncate_times": True}]}]
    assert all_strings({"path": path, "steps": steps})["day"].to_pylist() == ['"2024-05-01"']


def test_a_variable_in_the_steps_of_a_job_file_is_a_value(tmp_path):
    write_lines(tmp_path / "a.jsonl", {"id": 1})
    (tmp_path / "job.yaml").write_text(
        "left: {path: a.jsonl, steps: [{type: derive, fields: [{name: shop, source: '{{shop}}'}]}]}"
    )
    right = pa.table({"id": [1], "shop": ["id"]})
    assert compare(right=right, job=tmp_path / "job.yaml", variables={"shop": "id"}).summary.verdict == "match"


def test_the_clock_of_a_comparison_can_be_set(orders, tmp_path):
    source = orders({"type": "derive", "fields": [{"name": "day", "source": "currentdate", "type": "date"}]})
    loaded = load(source, tmp_path / "out", now="2001-02-03T04:05:06Z")
    assert compare(source, loaded, now="2001-02-03T04:05:06Z").summary.verdict == "match"
    assert compare(source, loaded).summary.verdict == "differ"
