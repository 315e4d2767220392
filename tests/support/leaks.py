"""Jobs with a planted value in a protected field, and a search for it in everything that they put out."""

import json
import traceback

import pyarrow as pa
import pyarrow.parquet as pq

from airflow_provider_megadiff import BadRows, DataError, MegadiffError, compare, ingest
from airflow_provider_megadiff.crypto.keyring import keygen

PLANTED = "Zqxjk"
NAME = f"Ann {PLANTED}"


def rejects_by_value(batch):
    if len(batch):
        raise BadRows([True] * len(batch), "name", f"{batch['name'][0]} is not allowed.")
    return batch


def raises_our_error(batch):
    if len(batch):
        raise DataError(f"Cannot use {batch['name'][0]}.")
    return batch


def raises_another_error(batch):
    return batch.append_column("number", batch["name"].cast(pa.int64()))


def copies_into_id(batch):
    return batch.set_column(0, "id", batch["name"])


def keeps_its_columns(batch):
    return batch


def lines(*rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def write(folder, files):
    for name, content in files.items():
        (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pa.Table):
            pq.write_table(content, file)
        else:
            file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(folder)


def describe(error):
    """Print an error with all its causes, also those that a traceback would hide."""
    if error is None:
        return ""
    own = "".join(traceback.format_exception_only(error)) + repr(error.args) + repr(vars(error))
    return own + describe(error.__cause__) + describe(error.__context__)


def read_all(folder):
    """Read the names and the contents of every file below a folder."""
    files = [file for file in folder.rglob("*") if file.is_file()]
    tables = [str(pq.read_table(file).to_pylist()) for file in files if file.suffix == ".parquet"]
    return "\n".join([*map(str, files), *(file.read_bytes().decode("latin-1") for file in files), *tables])


def python(function):
    return {"type": "python", "function": f"{__name__}:{function.__name__}"}


CAST = {"type": "cast", "columns": {"id": "long"}}
GOOD = "id,name\n1,Bo\n"
FOLDER = f"name={NAME}"
PARQUET = pa.table({"id": ["x"]})

MALFORMED = {
    "swapped cells": ("csv", {"a.csv": f"id,name\n1,Bo\n{NAME},2\n"}, CAST),
    "swapped cells that repeat": (
        "csv",
        {"a.csv": f"id,name\n{NAME},1\n{NAME},2\n"},
        {"type": "validate", "unique": ["id"]},
    ),
    "swapped cells in a delta": ("csv", {"a.csv": f"id,name\n{NAME},1\n"}, {"type": "tag", "delta": ["id"]}),
    "swapped members": ("json", {"a.jsonl": lines({"id": {"name": NAME}, "name": 1})}, CAST),
    "no header": ("csv", {"a.csv": f"{NAME},Berlin\nBo,Rome\n"}, CAST),
    "no header, and a number": ("csv", {"a.csv": f"1,{NAME}\n2,Bo\n"}, CAST),
    "no header, and equal cells": ("csv", {"a.csv": f"{NAME},{NAME}\nBo,Bo\n"}, CAST),
    "no header, and cells that cleanse alike": (
        "csv",
        {"a.csv": f"{NAME},Ann_{PLANTED}\nBo,Bo\n"},
        {"type": "cleanse"},
    ),
    "no header in a later file": ("csv", {"a.csv": GOOD, "b.csv": f"{NAME},{NAME}\n"}, CAST),
    "values as keys": ("json", {"a.jsonl": lines({NAME: 1})}, CAST),
    "a long row": ("csv", {"a.csv": f"id,name\n1,{NAME},{NAME}\n"}, CAST),
    "an unclosed quote": ("csv", {"a.csv": f'id,name\n1,"{NAME}\n'}, CAST),
    "another encoding": ("csv", {"a.csv": f"id,name\n1,{NAME}\xe9\n".encode("latin-1")}, CAST),
    "broken JSON": ("json", {"a.jsonl": f'{{"id": 1, "name": {PLANTED}}}\n'}, CAST),
    "a bad cell in a folder": ("parquet", {f"{FOLDER}/a.parquet": PARQUET}, CAST),
    "a bad CSV cell in a folder": ("csv", {f"{FOLDER}/a.csv": "id,name\nx,Bo\n"}, CAST),
    "a damaged file in a folder": ("parquet", {f"{FOLDER}/a.parquet": "PAR1"}, CAST),
    "a folder against its file": ("parquet", {f"{FOLDER}/a.parquet": pa.table({"id": [1], "name": ["Bo"]})}, CAST),
    "a folder against a number": (
        "parquet",
        {f"id={NAME}/a.parquet": pa.table({"name": ["Bo"]}), "b.parquet": pa.table({"id": [1], "name": ["Bo"]})},
        CAST,
    ),
    "a table format in a folder": (
        "parquet",
        {f"{FOLDER}/_delta_log/0.json": "{}", f"{FOLDER}/a.parquet": PARQUET},
        CAST,
    ),
    "a CSV folder against its file": ("csv", {f"{FOLDER}/a.csv": GOOD}, CAST),
    "a JSON folder against its file": ("json", {f"{FOLDER}/a.jsonl": lines({"id": 1, "name": "Bo"})}, CAST),
    "an escaped folder": ("csv", {f"name=O'Hara%2F{PLANTED}. x/a.csv": "id\nx\n"}, CAST),
    "a folder of another table format": ("parquet", {f"name=O'Hara, Dr. {PLANTED}/.hoodie/a": "x"}, CAST),
    "a stray file in a folder": ("csv", {"a.csv": GOOD, f"{FOLDER}/notes.md": "x"}, CAST),
    "a backup in a folder": ("csv", {"a.csv": GOOD, f"{FOLDER}/a.csv.1": GOOD}, CAST),
    "an empty file in a folder": ("json", {"name=Bo/a.jsonl": lines({"id": 1}), f"{FOLDER}/a.jsonl": ""}, CAST),
    "a title in a folder": ("csv", {f"{FOLDER}/a.csv": f"Customers\n\nid,name\n1,{NAME}\n,\n"}, CAST),
    **{
        function.__name__.replace("_", " "): ("csv", {"a.csv": f"id,name\n1,{NAME}\n"}, python(function))
        for function in (rejects_by_value, raises_our_error, raises_another_error)
    },
}
"""By name: the type of a source whose field `name` is protected, its files, and a step that may fail on them."""


def run_ingest(folder, case, *, quarantine=False, **settings):
    """Run a malformed case in a job that encrypts `name`. Return its result or error, and all that it wrote."""
    kind, files, step = MALFORMED[case]
    keygen(folder / "keys.json")
    out = folder / "out"
    (out / "temp").mkdir(parents=True)
    job = {
        "source": {"type": kind, "path": write(folder / "in", files)},
        "steps": [step, {"type": "encrypt", "fields": ["name"], "keyring": {"path": str(folder / "keys.json")}}],
        "sink": {"type": "jsonl", "path": str(out / "sink")},
        "quarantine": {"type": "jsonl", "path": str(out / "rejected")} if quarantine else None,
    }
    try:
        outcome = repr(ingest(**job, temp_folder=str(out / "temp"), **settings))
    except MegadiffError as error:
        outcome = describe(error)
    return outcome + read_all(out)


def run_compare(folder, left, right, **settings):
    """Return the error of a comparison, or its result in every form, and all that it wrote."""
    out = folder / "out"
    (out / "temp").mkdir(parents=True)
    try:
        result = compare(left, right, out=str(out / "result"), temp_folder=str(out / "temp"), **settings)
    except MegadiffError as error:
        return describe(error) + read_all(out)
    return f"{result}{result!r}{read_all(out)}"
