"""DIL's conformance cases and example job, run as `.pull` files and as the YAML that they print as."""

import json
from datetime import UTC, datetime

import pytest

from airflow_provider_megadiff.dil import as_yaml, translate
from airflow_provider_megadiff.errors import ValidationFailedError
from airflow_provider_megadiff.jobs.ingest.run import ingest
from airflow_provider_megadiff.jobs.load import load_ingest_job
from tests.support.conformance import conformance_cases, conformance_file
from tests.support.dil import VALIDATOR, avro_schema_in, cases, check_case, prepare_case, revealed, rows_in, write_avro

NOW = datetime(2024, 5, 3, 12, tzinfo=UTC)
TITLE = "Survey export\nResponse Url;Email;Agent;Submitted;Visit Day;Visit Time;Score;Q1;Q2\n"
EXPORTS = {
    "emea": 'https://example.com/responses/7;eve@example.com;web;2024-05-02 09:15:00;01.05.2024;14:30;9;"a;b";\n'
    "https://example.com/responses/8;bad@example.com;web;2024-05-02 09:16:00;;;nine;no;no\n",
    "apac": "https://example.com/responses/7;li@example.com;app;2024-01-02 00:00:00;NULL;;\n",
}


@pytest.mark.parametrize("case", cases())
def test_case(case, tmp_path):
    check_case(case, tmp_path)


@pytest.mark.parametrize("case", conformance_cases("dil/cases.json", lambda case: case["id"] != "csv-invalid-skip"))
def test_the_printed_yaml_is_the_same_job(case, tmp_path):
    file, variables, *places = prepare_case(case, tmp_path)
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere" / "job.yaml").write_text(as_yaml(file, {}, *places), "utf-8")
    assert load_ingest_job(tmp_path / "elsewhere" / "job.yaml", variables) == translate(file, variables, *places)


@pytest.fixture
def example(tmp_path):
    for region, rows in EXPORTS.items():
        (tmp_path / "incoming" / region).mkdir(parents=True)
        (tmp_path / "incoming" / region / "export.csv").write_text(TITLE + rows)
    (tmp_path / "keys").mkdir()
    (tmp_path / "keys" / "master.key").write_text("open sesame\n")
    return conformance_file("dil/example.pull")


@pytest.mark.parametrize("printed", [False, True])
def test_the_example_job(printed, example, tmp_path):
    variables = {"work.dir": str(tmp_path)}
    (tmp_path / "job.yaml").write_text(as_yaml(example, variables))
    result = ingest(tmp_path / "job.yaml" if printed else example, variables=variables, now=NOW)

    assert (result.rows_read, result.rows_rejected, result.rows_written) == (3, 1, 2)
    shared = {
        "responseId": "7",
        "Response_Url": "https://example.com/responses/7",
        "reportDay": 1714608000000,
        "extractedAt": 1714737600000,
    }
    assert revealed(rows_in(tmp_path / "published"), "open sesame", "enc_strong") == [
        shared
        | {"region": "emea", "Email": {"$decrypts_to": "eve@example.com"}, "Score": 9, "answers": {"Q1": "a;b"}}
        | {"Submitted": 1714634100000, "submittedAt": 1714634100000}
        | {"Visit_Day": 1714514400000, "Visit_Time": 48600000},
        shared
        | {"region": "apac", "Email": {"$decrypts_to": "li@example.com"}, "Score": None, "answers": {}}
        | {"Submitted": 1704150000000, "submittedAt": 1704150000000, "Visit_Day": None, "Visit_Time": None},
    ]
    marks = {f["name"]: json.loads(f["attributes_json"]) for f in avro_schema_in(tmp_path / "published")["fields"]}
    assert [name for name in marks if marks[name]["pk"]] == ["responseId", "region"]
    assert [name for name in marks if marks[name]["delta"]] == ["submittedAt", "extractedAt"]
    rejected = json.dumps(rows_in(tmp_path / "published_rejected"))
    assert "responses/8" in rejected
    assert "bad@example.com" not in rejected


def test_the_example_as_a_checking_job(example, tmp_path):
    text = example.read_text().replace("converter.IdentityConverter", f"converter.IdentityConverter,{VALIDATOR}")
    (tmp_path / "check.pull").write_text(text)
    write_avro(tmp_path / "invitations" / "first.avro", [{"invitees": [1, 2, 3]}, {"invitees": [4, 5]}])
    assert ingest(tmp_path / "check.pull", variables={"work.dir": str(tmp_path)}).rows_written == 0
    write_avro(tmp_path / "invitations" / "second.avro", [{"invitees": [6]}])
    with pytest.raises(ValidationFailedError, match="rate"):
        ingest(tmp_path / "check.pull", variables={"work.dir": str(tmp_path)})
