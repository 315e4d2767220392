"""Running `.pull` jobs, and DIL's conformance cases on any engine. fastavro and `json` read what they write."""

import json
from datetime import datetime

import fastavro
import javaproperties
import pyarrow as pa
import pytest

from airflow_provider_megadiff.crypto.codecs import make_cipher
from airflow_provider_megadiff.crypto.keyring import parse_keyring
from airflow_provider_megadiff.errors import MegadiffError
from tests.support import avro
from tests.support.conformance import conformance_cases

CSV_TO_JSON = "org.apache.gobblin.converter.csv.CsvToJsonConverterV2"
JSON_NORMALIZER = "com.linkedin.cdi.converter.JsonNormalizerConverter"
TO_AVRO = "org.apache.gobblin.converter.avro.JsonIntermediateToAvroConverter"
AVRO_NORMALIZER = "com.linkedin.cdi.converter.AvroNormalizerConverter"
VALIDATOR = "com.linkedin.cdi.converter.InFlowValidationConverter"
LUMOS = "org.apache.gobblin.converter.LumosAttributesConverter"

# A case gives the cause of its error and no wording, so each is tied to ours here.
ERRORS = {
    "derived source not found": "nope",
    "regular expression does not match": "match",
    "data field not found": "'result'",
    "column name not in header": "'name'",
    "invalid ms.csv: linesToSkip": "linesToSkip",
    "timestamp matches no pattern": "'ts'",
    "null in non-nullable column": "'id'.*null",
    "int out of range": "'n'",
    "failure rate reaches threshold": "rate",
}


def cases(*ids):
    """Parameters for a test: the cases with these ids, or all."""
    return conformance_cases("dil/cases.json", lambda case: not ids or case["id"] in ids)


def column(column_name, type, *, nullable=False, **data_type):
    return {"columnName": column_name, "isNullable": nullable, "dataType": {"type": type, **data_type}}


def write_pull(folder, properties):
    """A job file. A value that is not text is written as JSON."""
    texts = {name: value if isinstance(value, str) else json.dumps(value) for name, value in properties.items()}
    (folder / "job.pull").write_text(javaproperties.dumps(texts, timestamp=False))
    return folder / "job.pull"


def write_avro(file, records, fields=None):
    """Without `fields`, the records hold strings, longs and lists of longs."""
    types = {str: "string", int: "long", list: {"type": "array", "items": "long"}}
    fields = fields or {name: types[type(value)] for name, value in records[0].items()}
    avro.avro_file(file, avro.fields(**fields), records)


def _parts(folder):
    return [folder / part["name"] for part in json.loads((folder / "_manifest.json").read_text())["parts"]]


def rows_in(folder):
    rows = []
    for part in _parts(folder):
        with part.open("rb") as stream:
            rows += fastavro.reader(stream) if part.suffix == ".avro" else map(json.loads, stream)
    return rows


def avro_schema_in(folder):
    with _parts(folder)[0].open("rb") as stream:
        return json.loads(fastavro.reader(stream).metadata["avro.schema"])


def revealed(value, password, codec="enc_basic"):
    """The value, with `{"$decrypts_to": text}` in the place of each `ENC(...)`."""
    if isinstance(value, dict):
        return {name: revealed(inner, password, codec) for name, inner in value.items()}
    if isinstance(value, list):
        return [revealed(inner, password, codec) for inner in value]
    if isinstance(value, str) and value.startswith("ENC("):
        return {
            "$decrypts_to": make_cipher(codec, parse_keyring(password, "key")).decrypt(pa.array([value]))[0].as_py()
        }
    return value


def prepare_case(case, folder):
    """Write the case's files. Gives the arguments of `translate`."""
    given = case["input"]
    source = folder / f"input.{given['format']}"
    source.write_bytes((given["text"] if "text" in given else json.dumps(given["rows"])).encode())
    for name, content in given.get("files", {}).items():
        if isinstance(content, str):
            (folder / name).write_text(content)
        else:
            write_avro(folder / name / "part.avro", content)
    return write_pull(folder, case["properties"]), case["variables"], source, folder / "out"


def check_case(case, folder, **settings):
    """`settings` go to `ingest`, as in `engine="spark"`."""
    from airflow_provider_megadiff.jobs.ingest.run import ingest
    from airflow_provider_megadiff.jobs.load import load_ingest_job

    def run():
        now = datetime.fromisoformat(case["now"]) if "now" in case else None
        ingest(load_ingest_job(*prepare_case(case, folder)), now=now, **settings)

    expect = case["expect"]
    if "error" in expect:
        with pytest.raises(MegadiffError, match=ERRORS[expect["error"]]):
            run()
        assert not (folder / "out" / "_manifest.json").exists()
        return
    run()
    if "avro_schema" in expect:
        assert avro_schema_in(folder / "out") == expect["avro_schema"]
    else:
        rows = revealed(rows_in(folder / "out"), case["input"].get("files", {}).get("master.key"))
        # As text, so that 2 is not 2.0, and 1 is not true.
        assert json.dumps(rows, sort_keys=True) == json.dumps(expect["rows"], sort_keys=True)
