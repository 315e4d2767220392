"""What a source leaves out is counted on Spark as it is in this process."""

from airflow_provider_megadiff import compare, ingest

WINDOW = {"field": "at", "start": "2024-05-01T00:00:00Z", "end": "2024-05-02T00:00:00Z"}


def test_skipped_files_and_rows_come_back_from_executors(engine, tmp_path):
    for region in ("eu", "us"):
        (folder := tmp_path / "in" / f"region={region}").mkdir(parents=True)
        (folder / "p.csv").write_text("id,at\n1,2024-05-01T10:00:00Z\n,\n2,\n")
    (tmp_path / "in/README.md").write_text("Orders")
    source = {"path": str(tmp_path / "in"), "window": WINDOW}
    copy = ingest(source=source, sink={"type": "parquet", "path": tmp_path / "out"}, engine=engine)
    counts = {cause: (found.files, found.rows) for cause, found in copy.skipped.items()}
    assert counts == {"null_window_field": (0, 2), "only_separators": (0, 2), "unrelated_file": (1, 0)}
    summary = compare(source, copy.dataset, keys=["id", "region"], engine=engine).summary
    assert (summary.verdict, summary.equal, summary.skipped) == ("match", 2, {"left": copy.skipped})
