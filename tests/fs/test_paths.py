"""Which files a path names, how they are grouped and decompressed, and text files."""

import bz2
import gzip
import os
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_megadiff.errors import DataError, JobError, TransientError
from airflow_provider_megadiff.fs.paths import locate
from airflow_provider_megadiff.jobs.ingest.run import ingest
from airflow_provider_megadiff.spec.access import FileAccess
from tests.support.files import opened, places, read


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("in [1]", "abc"),
        ("in [1]/", "abc"),
        ("in [1]/*.json", "a"),
        ("in [1]/d*/", "c"),
        ("in*/*.json", "a"),
        ("in*/**/*.json*", "abc"),
        ("in*/**", "abc"),
    ],
)
def test_folders_and_globs_skip_markers_and_work_in_progress(write, tmp_path, path, expected):
    write("in [1]/a.json", '{"n": "a"}')
    write("in [1]/b.jsonl.gz", gzip.compress(b'{"n": "b"}'))
    write("in [1]/deeper/c.json", '{"n": "c"}')
    for hidden in ("_SUCCESS", ".a.json.crc", "_temporary/d.json"):
        write(f"in [1]/{hidden}", "not data")
    assert read(f"{tmp_path}/{path}") == [{"n": f'"{name}"'} for name in expected]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("missing.csv", "There is no file or folder .*missing.csv"),
        ("*.avro", r"No file matches .*\*\.avro"),
        ("empty", "holds no data file"),
        ("mixed", "holds both csv and json files"),
        ("a.dat", "has no extension that tells its format"),
        ("pipe.csv", "is a pipe or device"),
        ("delta", "is not a Delta table: it has no commit"),
    ],
)
def test_a_path_that_names_no_data_is_refused(write, tmp_path, path, message):
    for name in ("empty/_SUCCESS", "mixed/a.csv", "mixed/b.json", "a.dat", "delta/_delta_log/0.json"):
        write(name, "")
    os.mkfifo(tmp_path / "pipe.csv")
    with pytest.raises(JobError, match=message):
        read(tmp_path / path)


def test_small_files_share_splits(write, tmp_path):
    for number in range(300):
        write(f"{number:03}.json", f'{{"n": {number}}}')
    with opened(tmp_path) as reading:
        assert [[batch.num_rows for batch in split.read()] for split in reading.splits] == [[256], [44]]
        assert reading.splits[1].location(1).endswith("257.json, line 1")


COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "zst": lambda data: pa.compress(data, "zstd", asbytes=True)}


@pytest.mark.parametrize("codec", COMPRESSORS)
def test_compressed_files_are_read_whole_or_refused(write, codec):
    content = COMPRESSORS[codec](b"n\n1\n") + COMPRESSORS[codec](b"2\n")
    assert read(write(f"A.CSV.{codec}", content)) == [{"n": "1"}, {"n": "2"}]
    for damaged in (content[:-3], b"n\n1\n2\n3\n"):
        with pytest.raises(DataError, match=rf"a\.csv\.{codec} is cut off, damaged, or not compressed"):
            read(write(f"a.csv.{codec}", damaged))


def test_text_has_a_row_for_every_line(write, any_size):
    file = write("a.txt", "\ufeff" + ' a,"é \r\n\nb\r\rc\n' * 9 + "last")
    assert [row["values"] for row in read(file)] == [' a,"é ', "", "b", "", "c"] * 9 + ["last"]
    assert places(file) == [f"a.txt, line {line}" for line in range(1, 47)]
    assert read(write("empty.txt", "")) == []


@pytest.mark.parametrize(("sink", "source"), [("parquet", "parquet"), ("jsonl", "json"), ("jsonl", "file")])
def test_a_dataset_is_read_through_its_manifest_whatever_the_type(tmp_path, sink, source):
    ingest(source=pa.table({"n": [1]}), sink={"type": sink, "path": tmp_path})
    (part,) = tmp_path.glob(f"*.{sink}")
    shutil.copy(part, tmp_path / f"stray.{sink}")
    assert read(tmp_path, type=source) == [{"n": 1}]
    (tmp_path / "_manifest.json").unlink()
    with pytest.raises(JobError, match="There is no dataset"):
        read(tmp_path, type=source)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_a_file_that_changes_between_its_splits_is_a_transient_error(write, tiny, name):
    def save(rows):
        file = write(name, '{"n":1}\n' * rows)
        if name.endswith("parquet"):
            pq.write_table(pa.table({"n": range(rows)}), file, row_group_size=5)
        return file

    with opened(save(30)) as reading:
        save(31)
        with pytest.raises(TransientError, match="changed while it was being read"):
            list(reading.splits[1].read())


def test_a_link_is_read_as_its_file(tmp_path, write, tiny):
    (tmp_path / "links").mkdir()
    (tmp_path / "links/a.jsonl").symlink_to(write("data/a.jsonl", '{"n":1}\n' * 30))
    (tmp_path / "links/more").symlink_to(tmp_path / "data")
    assert {len(read(tmp_path / path)) for path in ("links", "links/a.jsonl", "links/*", "links/more")} == {30}


def test_s3_refuses_a_connection_to_a_server():
    with pytest.raises(JobError, match="'warehouse' is not for S3"):
        locate("s3://lake/a.csv", "warehouse", lambda *_: FileAccess(storage_options={"host": "127.0.0.1"}))
