import pyarrow as pa
import pytest

import airflow_provider_megadiff as md

STEPS = [
    {
        "type": "derive",
        "fields": [
            {"name": "day", "type": "date", "source": "currentdate"},
            {"name": "region", "type": "string", "value": "{{region}}"},
        ],
    },
    {"type": "tag", "primary_key": ["id"]},
]


def test_the_steps_of_a_source_see_the_variables_and_the_time(tmp_path):
    source = {"type": "arrow", "data": pa.table({"id": [1]}), "steps": STEPS}
    result = md.compact(sources=[source], sink=tmp_path / "out", variables={"region": "eu"}, now="2024-05-01T06:00:00Z")
    md.assert_match(result.dataset, pa.table({"id": [1], "day": ["2024-05-01"], "region": ["eu"]}))


def test_a_time_that_is_not_iso_is_refused(tmp_path):
    with pytest.raises(md.JobError, match="now: 'today' is not an ISO 8601"):
        md.compact(sources=[pa.table({"id": [1]})], sink=tmp_path / "out", now="today")
