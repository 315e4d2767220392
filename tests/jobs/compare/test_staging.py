import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_megadiff import TransientError
from airflow_provider_megadiff.diff.matching.output import SavedDifference
from airflow_provider_megadiff.fs.paths import locate
from airflow_provider_megadiff.spec.access import no_connections

SCHEMA = pa.schema({"id": pa.int64()})


def begin(folder):
    return SavedDifference(locate(str(folder), None, no_connections), {"left_only": SCHEMA})


def stage(saved, number):
    return saved.output.writers["left_only"].write([pa.record_batch([[number]], SCHEMA)])


def visible(folder):
    return pq.read_table(folder / "left_only")["id"].to_pylist()


def test_other_tools_see_only_the_committed_attempt(tmp_path):
    with begin(tmp_path) as saved:
        saved.commit(stage(saved, 1))
    with begin(tmp_path) as saved:
        stage(saved, 2)
        kept = stage(saved, 3)
        assert visible(tmp_path) == [1]
        saved.commit(kept)
    assert visible(tmp_path) == [3]
    assert len(list((tmp_path / "left_only").iterdir())) == 1


def test_leaving_without_a_commit_removes_the_staged_parts(tmp_path):
    with begin(tmp_path) as saved:
        stage(saved, 1)
    assert not list((tmp_path / "left_only").iterdir())


def test_a_comparison_that_another_has_overtaken_fails(tmp_path):
    with begin(tmp_path) as slow, begin(tmp_path) as fast:
        parts = stage(slow, 1)
        fast.commit(stage(fast, 2))
        with pytest.raises(TransientError, match="its own 'out'"):
            slow.commit(parts)
    assert visible(tmp_path) == [2]
