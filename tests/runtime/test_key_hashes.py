import pyarrow as pa
import pytest

from airflow_provider_megadiff.monitor import Monitor
from airflow_provider_megadiff.runtime.partitioning import HASH, add_hash
from airflow_provider_megadiff.runtime.workspace import local_workspace

ROWS = pa.record_batch(
    {"id": [1, 2, None, None, 1, 2], "text": [None, None, None, "x", "y", None], "ratio": [None] * 5 + [0.5]}
)


@pytest.mark.parametrize("by", [["id"], ["id", "text"], ["text"], ["text", "id", "ratio"]])
def test_a_row_has_one_hash_whatever_batch_it_is_in(by):
    with local_workspace(None, None, Monitor()) as workspace:
        together = add_hash(ROWS, by, workspace)[HASH].to_pylist()
        alone = [add_hash(ROWS[row : row + 1], by, workspace)[HASH][0].as_py() for row in range(len(ROWS))]
    assert together == alone
    assert len(set(together)) == len({tuple(row.values()) for row in ROWS.select(by).to_pylist()})
