"""Everything under a source is read once, is listed as skipped, or stops the job by name."""

import gzip
import json
import lzma
import os

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import airflow_provider_megadiff as md
from airflow_provider_megadiff.errors import DataError, JobError, TransientError
from tests.support.dynamodb import write_export
from tests.support.files import opened, read

FORMATS = ["csv", "jsonl", "parquet", "avro"]


def save(path, **row):
    """Write one row in the format that the name tells."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist([row]), path)
    elif path.suffix == ".avro":
        fields = [{"name": name, "type": "long" if isinstance(value, int) else "string"} for name, value in row.items()]
        with path.open("wb") as file:
            fastavro.writer(file, {"type": "record", "name": "r", "fields": fields}, [row])
    else:
        cells = ",".join(map(str, row.values()))
        path.write_text({".csv": f"{','.join(row)}\n{cells}\n", ".txt": f"{cells}\n"}.get(path.suffix, json.dumps(row)))
    return path


def skipped(path, **settings):
    with opened(path, **settings) as reading:
        return {cause: found.names for cause, found in reading.skipped.items()}


@pytest.mark.parametrize("kind", [*FORMATS, "txt"])
def test_files_in_swapped_partitions_differ(tmp_path, kind):
    for side, regions in {"a": ["eu", "us"], "b": ["us", "eu"]}.items():
        for number, region in enumerate(regions):
            save(tmp_path / side / f"region={region}" / f"p.{kind}", id=number)
    assert md.compare(tmp_path / "a", tmp_path / "b").summary.verdict == "differ"
    assert md.compare(tmp_path / "a", pa.table({"id": [0, 1], "region": ["eu", "us"]})).summary.verdict == "match"
    plain = ({"path": str(tmp_path / side), "hive_partitioning": False} for side in "ab")
    assert md.compare(*plain).summary.verdict == "match"
    copy = md.ingest(source=tmp_path / "a", sink={"type": "parquet", "path": tmp_path / "out"})
    assert [row["region"] for row in read(copy.path)] == ["eu", "us"]


@pytest.mark.parametrize("kind", FORMATS)
def test_a_column_in_the_file_must_agree_with_its_folder(tmp_path, kind):
    save(tmp_path / f"month=05/p.{kind}", id=1, month=5)
    assert md.compare(tmp_path, pa.table({"id": [1], "month": [5]})).summary.verdict == "match"
    save(tmp_path / f"month=06/p.{kind}", id=2, month=7)
    with pytest.raises(DataError, match=r"month=06/p.*'month' does not match.*hive_partitioning"):
        read(tmp_path)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_folder_fills_in_for_the_files_that_lack_its_column(tmp_path, kind):
    save(tmp_path / f"a.{kind}", id=1, region="eu")
    save(tmp_path / f"region=u%2Fs/p.{kind}", id=2)
    save(tmp_path / f"region=__HIVE_DEFAULT_PARTITION__/p.{kind}", id=3)
    expected = pa.table({"id": [1, 2, 3], "region": ["eu", "u/s", None]})
    assert md.compare(tmp_path, expected).summary.verdict == "match"


@pytest.mark.parametrize(("kind", "setting"), [("csv", "columns"), ("json", "fields")])
def test_a_list_of_columns_may_name_a_folder_or_leave_it_out(tmp_path, kind, setting):
    save(tmp_path / f"region=eu/p.{kind}", id=1, other=2)
    assert read(tmp_path, type=kind, **{setting: ["id", "region"]}) == [{"id": "1", "region": "eu"}]
    assert read(tmp_path, type=kind, **{setting: ["id"]}) == [{"id": "1"}]


def test_a_folder_that_does_not_fit_the_columns_type_is_named(tmp_path):
    save(tmp_path / "day=x/a.parquet", id=1)
    save(tmp_path / "b.parquet", id=2, day=3)
    with pytest.raises(DataError, match=r"day=x/a.parquet: the column 'day' is int64 in another file"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/0.json", "Delta"),
        ("metadata/00001-9f1c-aa.metadata.json", "Iceberg"),
        ("metadata/v2.gz.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("snapshot/snapshot-1", "Paimon"),
        ("_spark_metadata/0", "Spark stream"),
    ],
)
def test_a_table_format_is_refused_from_any_path(tmp_path, write, log, name):
    write(f"lake/t/{log}", "{}")
    file = save(tmp_path / "lake/t/data/day=1/a.parquet", id=1)
    save(tmp_path / "lake/plain/a.parquet", id=2)
    (tmp_path / "links").mkdir()
    (tmp_path / "links/a.parquet").symlink_to(file)
    inside = ["", "t", "t/data", "t/data/day=1/a.parquet", "t/**/*.parquet", "*/data/*/*", "t/data/*", "../links"]
    for path in inside:
        with pytest.raises(JobError, match=f"lake/t/? is .*{name}"):
            read(f"{tmp_path}/lake/{path}", type="parquet")
    assert read(tmp_path / "lake/*/a.parquet") == read(tmp_path / "lake", exclude="t/") == [{"id": 2}]


def test_a_folder_named_metadata_is_no_table(tmp_path):
    save(tmp_path / "metadata/shop.metadata.json", id=1)
    assert len(read(tmp_path)) == 1


@pytest.mark.parametrize("name", ["_unassigned.jsonl", ".b.json", "b.jsonl.1", "c.jsonl.xz", "b.JSON~", "_old/b.jsonl"])
@pytest.mark.parametrize("path", ["d", "*"])
def test_a_file_that_may_be_data_stops_the_job(tmp_path, write, name, path):
    write("d/a.jsonl", '{"n": 1}')
    write(f"d/{name}", '{"n": 2}')
    with pytest.raises(JobError, match=f"{name}, which may be data or a backup.*'exclude'"):
        read(tmp_path / path)
    assert read(tmp_path / path, exclude=name) == read(tmp_path / "d/a*") == [{"n": "1"}]
    assert list(skipped(tmp_path / path, exclude=name)) == ["excluded"]


def test_a_glob_reads_a_hidden_name_only_when_it_asks_for_one(tmp_path, write):
    write("a.jsonl", '{"n": 1}')
    write("_unassigned.jsonl", '{"n": 2}')
    write("_SUCCESS", "done")
    with pytest.raises(JobError, match="_unassigned"):
        read(tmp_path / "*.jsonl")
    assert len(read(tmp_path / "[!.]*")) == 2


def test_markers_are_silent_and_all_else_is_listed(tmp_path, write):
    write("day=1/a.csv", "n\n1\n")
    for marker in (
        "_SUCCESS",
        "._a.csv",
        ".a.csv.crc",
        "_temporary/0/a.csv",
        ".ipynb_checkpoints/a.csv",
        "_committed_1",
    ):
        write(marker, "n\n2\n")
    write("day=1_$folder$", "")
    assert skipped(tmp_path) == {}
    for name in ("README", "README.txt", "day=1/notes.md", ".backup/a.csv"):
        write(name, "n\n2\n")
    write("day=1/b.csv", "")
    write("_b.csv", "")
    assert read(tmp_path) == [{"n": "1", "day": "1"}]
    assert skipped(tmp_path) == {
        "empty_file": ["_b.csv", "day=*/b.csv"],
        "hidden_folder": [".backup/"],
        "unrelated_file": ["README", "README.txt", "day=*/notes.md"],
    }


@pytest.mark.parametrize("path", ["", "*", "**/*.csv"])
def test_each_real_file_is_read_once(tmp_path, write, path):
    write("2024-05-01/p.csv", "n\n1\n")
    (tmp_path / "0-latest").symlink_to("2024-05-01")
    (tmp_path / "2024-05-01/loop").symlink_to(".")
    assert read(tmp_path / path) == [{"n": "1"}]
    assert "0-latest/p.csv" in skipped(tmp_path / path)["duplicate_link"]


@pytest.mark.parametrize("kind", [*FORMATS, "txt"])
def test_a_file_replaced_by_one_of_the_same_size_and_time_is_a_transient_error(tmp_path, kind):
    file, other = save(tmp_path / f"a.{kind}", id=1), save(tmp_path / f"b.{kind}", id=2)
    os.utime(other, ns=(file.stat().st_atime_ns, file.stat().st_mtime_ns))
    with opened(file) as reading:
        other.replace(file)
        with pytest.raises(TransientError, match="changed while it was being read"):
            list(reading.splits[0].read())
        file.unlink()
        with pytest.raises(TransientError, match="changed while it was being read"):
            list(reading.splits[0].read())


def test_a_file_overwritten_while_it_is_open_is_a_transient_error(write):
    file = write("a.csv", "n\n" + "1\n" * 2_000_000)
    with opened(file) as reading:
        batches = reading.splits[0].read()
        next(batches)
        write("a.csv", "n\n" + "2\n" * 2_000_000)
        with pytest.raises(TransientError, match="changed while it was being read"):
            list(batches)


@pytest.mark.parametrize("kind", ["csv", "json", "text"])
def test_compression_that_no_name_tells_of_is_named(write, kind):
    file = write("part-0", gzip.compress(b'{"n": 1}\n' if kind == "json" else b"n\n1\n"))
    with pytest.raises(DataError, match=r"part-0 is not plain text: it is compressed with gzip.*'compression: gzip'"):
        read(file, type=kind)
    assert list(read(file, type=kind, compression="gzip")[-1].values()) == ["1"]
    with pytest.raises(DataError, match="compressed with xz"):
        read(write("a.xz", lzma.compress(b"n\n1\n")), type=kind)


def test_the_rows_that_a_csv_file_loses_are_counted(write, any_size):
    file = write("a.csv", "Orders,\n,\nid,v\n" + "".join(f"{number},a\n,\n" for number in range(20)))
    found = md.compare(file, file).summary.skipped["right"]
    assert {cause: each.rows for cause, each in found.items()} == {"only_separators": 20, "title_line": 2}


def test_a_foreign_file_in_a_dataset_is_listed(tmp_path):
    dataset = md.ingest(source=pa.table({"id": [1]}), sink={"type": "parquet", "path": tmp_path / "d"}).dataset
    save(tmp_path / "d/extra.parquet", id=2)
    result = md.compare(dataset, pa.table({"id": [1]}))
    assert result.summary.skipped["left"]["not_in_manifest"].names == ["extra.parquet"]
    assert "extra.parquet" in result.to_html()


def test_a_foreign_file_in_an_export_is_listed(tmp_path, write):
    source = write_export(tmp_path, [[{"id": {"N": "1"}}]])
    assert skipped(**source) == {}
    write("data/other.json.gz", gzip.compress(b"{}"))
    assert skipped(**source) == {"not_in_manifest": ["other.json.gz"]}


def test_two_stars_inside_a_name_are_refused(tmp_path, write):
    write("a.csv", "n\n1\n")
    write("deeper/b.csv", "n\n2\n")
    with pytest.raises(JobError, match="stands for whole folders"):
        read(tmp_path / "**.csv")


def test_a_dataset_under_a_glob_cannot_lose_all_its_parts_unnoticed(tmp_path):
    for day in "12":
        md.ingest(source=pa.table({"id": [1]}), sink={"type": "parquet", "path": tmp_path / day})
    next(tmp_path.glob("2/*.parquet")).unlink()
    with pytest.raises(DataError, match="lacks its part"):
        read(tmp_path / "*")


def test_the_same_files_by_another_path_are_the_same_source(tmp_path):
    file, copy = save(tmp_path / "d/a.csv", id=1), save(tmp_path / "copy.csv", id=1)
    (tmp_path / "link").symlink_to("d")
    assert md.compare(file, {"type": "csv", "path": str(tmp_path / "link")}).summary.same_source
    assert not md.compare(file, copy).summary.same_source
