"""A masked or protected value appears in no file that a comparison writes, for good or for a while."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_megadiff import JobError, Monitor, all_strings
from airflow_provider_megadiff.runtime.workspace import Workspace

SECRET = b"hush"


def decoded(path):
    if path.suffix == ".parquet":
        return path.read_bytes() + repr(pq.read_table(path).to_pylist()).encode()
    return path.read_bytes()


def assert_clean(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files
    assert [path for path in files if SECRET in decoded(path)] == []


def people(edition):
    return [
        {"id": 1, "email": f"hush{edition}", "contacts": [{"phone": f"hush{edition}", "kind": edition}]},
        {"id": 2, "email": None if edition else "hush", "contacts": [{"phone": "hush"}] if edition else 5},
        {"id": 3, "email": {"hush": edition}, "contacts": {"phone": "hush"} if edition else '[{"phone": "hush"}]'},
        {"id": 4, "email": "hush", "contacts": [{"phone": "hush"}, {"phone": "hush"}][edition:]},
        {"id": 5 + edition, "email": "hush", "contacts": [{"phone": ["hush"]}]},
    ]


@pytest.mark.parametrize("keys", [["id"], ["email"], ["contacts[0].phone"], []])
@pytest.mark.parametrize("how", ["mask", "protect left", "protect right"])
def test_no_output_holds_the_value(diff, source, tmp_path, how, keys):
    paths = ["email", "contacts[*].phone"]
    sides = {side: {"path": source(people(edition))} for edition, side in enumerate(["left", "right"])}
    rules = [{"path": path, "mask": how == "mask"} for path in paths]
    if how != "mask":
        sides[how.split()[1]]["protect"] = paths
    found = diff(*sides.values(), keys=keys, rules=rules, out=tmp_path / "out")
    found.save_csv(tmp_path / "out")
    assert found.summary.equal == 0
    assert "<masked>" in (tmp_path / "out" / "left_only.csv").read_text()
    assert_clean(tmp_path / "out")


def test_a_masked_value_is_still_compared(changes):
    rules = [{"path": "email", "mask": True}]
    assert changes(people(0)[:2], people(0)[:2], *rules) == []
    assert changes(people(0)[:2], people(1)[:2], *rules, fields="email") == [
        ("email", '"<masked>"', '"<masked>"', "value"),
        ("email", '"<masked>"', "null", "null"),
    ]


@pytest.mark.parametrize("settings", [{"protect": "email"}, {"protect": "Mail", "rename": {"mail": "email"}}])
@pytest.mark.parametrize("name", ["people.csv", "people.txt"])
def test_an_empty_side_still_protects_the_other(diff, source, tmp_path, settings, name):
    (other := tmp_path / name).write_text("id,EMAIL\n1,hush\n")
    assert diff({"path": source([]), **settings}, other, out=tmp_path / "out").summary.right_only
    assert_clean(tmp_path / "out")


def test_a_key_inside_a_value_that_is_masked_whole_is_masked(diff, tmp_path):
    left, right = ([{"contacts": {"phone": "hush"}, "v": n}] for n in (1, 2))
    rules = [{"path": "contacts[*].phone", "mask": True}]
    assert diff(left, right, keys="contacts.phone", rules=rules, out=tmp_path / "out").summary.changed == 1
    assert_clean(tmp_path / "out")


@pytest.mark.parametrize(("ignore", "equal"), [([], 1), (["email"], 0)])
def test_a_line_that_holds_a_masked_cell_is_masked(diff, tmp_path, ignore, equal):
    (lines := tmp_path / "lines.txt").write_text("1,hush\n2,hush\n")
    rules = [{"path": "email", "mask": True}]
    found = diff(lines, "id,email\n1,hush\n3,hush\n", rules=rules, ignore=ignore, out=tmp_path / "out")
    assert (found.summary.equal, found.summary.left_only) == (equal, 2 - equal)
    assert_clean(tmp_path / "out")


def test_nothing_staged_or_spilled_holds_the_value(diff, source, tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(Workspace, "reserve", lambda self, size: False)
    inspected = []

    class Inspector(Monitor):
        def begin(self, phase, total_rows=None):
            assert_clean(temporary)
            inspected.append(len(list(temporary.rglob("*.spool"))))

    rows = {"path": source([{"id": n, "email": f"hush{n}", "pad": "x" * 500} for n in range(8000)]), "protect": "email"}
    assert diff(rows, rows, keys="id", memory_limit="16MB", temp_folder=temporary, monitor=Inspector()).matches
    assert inspected[-1] > 60  # both the staged documents and the spilled parts were on disk
    assert not list(temporary.iterdir())


def test_the_all_strings_table_hides_protected_values_unless_asked():
    source = {"type": "arrow", "data": pa.table({"who": [{"name": "hush", "age": 7}]}), "protect": "who.name"}
    assert all_strings(source).to_pylist() == [{"who": '{"age":7,"name":"<masked>"}'}]
    assert all_strings(source, fields="who", limit=0).column_names == ["who"]
    with pytest.raises(JobError, match="'limit' cannot be negative"):
        all_strings(source, limit=-1)
    assert all_strings(source, reveal=True).to_pylist() == [{"who": '{"age":7,"name":"hush"}'}]


@pytest.mark.parametrize("path", ["c.all[*].Phone", "c.all[*].fone", "c.All[*].phone", "c.*[0].Phone"])
@pytest.mark.parametrize(
    "rows", [[{"c": {"all": [{"phone": "hush"}]}}], 'c,d\n"{""all"": [{""phone"": ""hush""}]}",\n']
)
def test_a_misspelled_name_inside_a_column_is_refused(diff, source, rows, path):
    side = {"path": source(rows), "protect": [path]}
    for read in (all_strings, lambda left: diff(left, [{"c": {"all": []}}])):
        with pytest.raises(JobError, match=r"but no row has .* there. Write it exactly") as caught:
            read(side)
        assert "hush" not in str(caught.value)


@pytest.mark.parametrize("last", [{"all": [{"phone": "hush"}]}, {"all": []}, {"all": [{}]}, None])
def test_a_protected_name_may_be_rare_or_have_nowhere_to_be(source, last):
    others = {"all": [{"kind": "home"}] if "hush" in str(last) else []}
    side = {"path": source([{"c": others}] * 9000 + [{"c": last}]), "protect": ["C.all[*].phone"], "rename": {"c": "C"}}
    shown = all_strings(side)["C"].to_pylist()
    assert len(shown) == 9001
    assert "hush" not in str(shown)
