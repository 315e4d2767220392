"""The steps of a source give the same rows on Spark."""

from airflow_provider_megadiff import compare, ingest


def test_a_load_is_proved_by_its_own_steps(engine, tmp_path):
    for number in range(2):
        (tmp_path / f"{number}.csv").write_text(f"id,total\n{number},1.50\n{number + 2},2\n")
    steps = [
        {"type": "cast", "columns": {"id": "long", "total": "decimal(8,2)"}},
        {"type": "validate", "unique": "id", "min_rows": 4},
        {"type": "batch", "into": "orders", "size": 3},
    ]
    source = {"path": str(tmp_path / "*.csv"), "steps": steps}
    loaded = ingest(source=source, sink={"type": "parquet", "path": str(tmp_path / "out")}).dataset
    summary = compare(source, loaded, engine=engine).summary
    assert (summary.verdict, summary.equal) == ("match", 2)
