from unittest import mock

import numpy as np
import pyarrow as pa
from hypothesis import given, strategies as st

from airflow_provider_megadiff.values import take

TEXTS = st.sampled_from(
    [["ab", "cd", "é"], ["ab", "a", "abc"], ["ab", None], [None], [""], ["", "a"], ["x" * 36, "y" * 36]]
)


@given(data=st.data(), texts=TEXTS, skipped=st.integers(0, 2))
def test_rows_are_taken_as_arrow_takes_them(data, texts, skipped):
    values = data.draw(st.lists(st.sampled_from(texts), min_size=3, max_size=9))
    batch = pa.record_batch({"text": pa.array(values, pa.string()), "id": range(len(values))}, metadata={"a": "b"})
    batch = batch[skipped:]
    positions = np.array(data.draw(st.lists(st.integers(0, len(batch) - 1), max_size=12)), np.int32)
    with mock.patch.object(take, "_ENOUGH_ROWS", 1):
        found = take.take_rows(batch, positions)
    found.validate(full=True)
    assert found.equals(batch.take(positions), check_metadata=True)
