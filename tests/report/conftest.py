import json

import pytest

from airflow_provider_megadiff.jobs.compare.run import compare


@pytest.fixture
def documents(tmp_path):
    """Compare two lists of documents."""

    def run(left, right, **settings):
        for name, rows in (("left", left), ("right", right)):
            (tmp_path / f"{name}.json").write_text(json.dumps(rows))
        return compare(tmp_path / "left.json", tmp_path / "right.json", **settings)

    return run
