"""Each split of a Parquet file parses its footer, which can take megabytes. Garbage is collected seldom."""

import gc

import pyarrow as pa
import pyarrow.parquet as pq

from airflow_provider_megadiff.formats.parquet.file import plan_readers, read_footer
from airflow_provider_megadiff.fs.paths import locate
from airflow_provider_megadiff.spec.access import no_connections


def count_footers():
    return sum(type(each) is pq.FileMetaData for each in gc.get_objects())


def test_a_footer_is_freed_without_the_garbage_collector(tmp_path):
    path = tmp_path / "rows.parquet"
    pq.write_table(pa.table({"text": [f"{row:040}" for row in range(20_000)]}), path, row_group_size=5000)
    gc.collect()
    before = count_footers()
    gc.disable()
    try:
        footer = read_footer(locate(str(path), None, no_connections))
        [reader] = plan_readers([footer])
        assert sum(len(batch) for group in footer.row_groups for _, batch in reader.read([group])) == 20_000
        assert count_footers() == before
    finally:
        gc.enable()
