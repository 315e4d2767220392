import gc

import pytest

from airflow_provider_megadiff.runtime.process import rare_garbage_collection


def test_the_collector_gets_its_thresholds_back_after_a_failure():
    before = gc.get_threshold()
    with pytest.raises(KeyboardInterrupt), rare_garbage_collection():  # noqa: PT012
        assert gc.get_threshold()[0] > before[0]
        raise KeyboardInterrupt
    assert gc.get_threshold() == before
