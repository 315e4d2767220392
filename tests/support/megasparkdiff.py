"""MegaSparkDiff's conformance cases, run through `compare`.

`check_case` keeps DynamoDB sides in export files and SQL sides in Arrow tables. To put them on a server, pass
`dynamodb` or `table`: a function that takes the side and a folder of its own, stores the rows and returns the source.
"""

import base64
import csv
import gzip
import json
import re
from collections import Counter
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from airflow_provider_megadiff.diff.rules.coerce import as_json_containers
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.values.json.from_arrow import render
from tests.support.conformance import conformance_cases

_SQL_TYPES = {
    "VARCHAR(255)": (pa.string(), str),
    "CLOB": (pa.string(), str),
    "JSON": (pa.json_(), str),
    "INT": (pa.int32(), int),
    "DOUBLE": (pa.float64(), float),
    "BOOLEAN": (pa.bool_(), bool),
    "DECIMAL(10,2)": (pa.decimal128(10, 2), Decimal),
    "DATE": (pa.date32(), date.fromisoformat),
    "TIMESTAMP": (pa.timestamp("us"), datetime.fromisoformat),
    "BLOB": (pa.binary(), base64.b64decode),
}


def cases(*kinds, keep=lambda case: True):
    """Parameters for a test: all cases, or those with a side of one of these kinds."""
    return conformance_cases(
        "megasparkdiff/cases.json", lambda case: keep(case) and (not kinds or bool(_kinds(case) & set(kinds)))
    )


def render_cases(*kinds):
    return conformance_cases("megasparkdiff/render_cases.json", lambda case: not kinds or case["kind"] in kinds)


def _kinds(case):
    return {case["left"]["kind"], case["right"]["kind"]}


def sql_column(sql_type, cells):
    arrow_type, read = _SQL_TYPES[sql_type]
    return pa.array([None if cell is None else read(cell) for cell in cells], arrow_type)


def arrow_table(side, folder=None):
    columns = [sql_column(kind, [row[index] for row in side["rows"]]) for index, kind in enumerate(side["types"])]
    return pa.table(columns, names=side["columns"])


def dynamodb_settings(side):
    """The side's `fields`, and its Spark SQL filter in DynamoDB's own syntax."""
    settings = {"fields": side.get("select_columns", side["fields"])}
    if "filter" in side:
        name, value = re.fullmatch(r"(\w+) = '(.*)'", side["filter"]).groups()
        settings["filter"] = {"expression": "#n = :v", "names": {"#n": name}, "values": {":v": {"S": value}}}
    return settings


def dynamodb_export(side, folder):
    settings, items = dynamodb_settings(side), side["rows"]
    if wanted := settings.pop("filter", None):  # an export has no server to filter it
        items = [item for item in items if item.get(wanted["names"]["#n"]) == wanted["values"][":v"]]
    prefix = f"AWSDynamoDB/{folder.name}"
    lines = "".join(json.dumps({"Item": item}) + "\n" for item in items)
    (folder / "data").mkdir()
    (folder / "data/part.json.gz").write_bytes(gzip.compress(lines.encode()))
    part = {"itemCount": len(items), "dataFileS3Key": f"{prefix}/data/part.json.gz"}
    (folder / "manifest-files.json").write_text(json.dumps(part) + "\n")
    manifest = {
        "version": "2020-06-30",
        "manifestFilesS3Key": f"{prefix}/manifest-files.json",
        "itemCount": len(items),
        "outputFormat": "DYNAMODB_JSON",
    }
    (folder / "manifest-summary.json").write_text(json.dumps(manifest))
    return {"type": "dynamodb_export", "path": str(folder), **settings}


def _file(side, other, folder, null_text):
    path = folder / f"rows.{side['kind']}"
    path.write_bytes(side["text"].encode())
    settings = {
        "json": {"fields": side.get("fields")},
        "csv": {"header": False, "columns": side.get("columns"), "separator": side.get("delimiter"), "escape": "\\"},
        "text": {"delimiter": other.get("delimiter", ","), "null_text": null_text},
    }
    return {"type": side["kind"], "path": str(path), **settings[side["kind"]]}


def check_case(case, folder, *, dynamodb=dynamodb_export, table=arrow_table, **settings):
    """Run one case in an empty folder, and check all that it expects. `settings` go to `compare`."""
    from airflow_provider_megadiff.jobs.compare.run import compare

    options, defect = case["options"], case.get("upstream_differs", {})
    sources = []
    for name, other in (("left", "right"), ("right", "left")):
        side, place = case[name], folder / name
        place.mkdir()
        store = {"dynamodb": dynamodb, "table": table}.get(side["kind"])
        null_text = "" if defect.get("why", "").startswith("D10") else "null"
        sources.append(store(side, place) if store else _file(side, case[other], place, null_text))

    corrected = defect.get("corrected", {})
    # Corrected counts make the original's rows void.
    expected = corrected if "left_surplus" in corrected else case["expect"] | corrected
    settings |= {"keys": options.get("keys", []), "count_only": options.get("mode") == "count"}
    if "error" in expected:
        _check_columns(case, lambda: compare(*sources, **settings).summary)
        return
    with compare(*sources, ignore=options.get("drop_from_result"), **settings) as result:
        _check_result(case, expected, result, folder)
    if "drop_from_result" in options:
        with compare(*sources, **settings) as result:
            _check_order(case, result)


def _check_columns(case, run):
    left, right = (set(case[side].get("fields") or case[side]["columns"]) for side in ("left", "right"))
    if not left & right:
        with pytest.raises(JobError, match="column"):
            run()
        return
    summary = run()
    assert summary.verdict == "differ"
    assert (set(summary.columns_left_only), set(summary.columns_right_only)) == (left - right, right - left)


def _check_result(case, expected, result, folder):
    summary = result.summary
    if "left_count" in expected:
        assert (summary.left_rows, summary.right_rows) == (expected["left_count"], expected["right_count"])
        return
    surplus = (summary.left_only + summary.changed, summary.right_only + summary.changed)
    assert surplus == (expected["left_surplus"], expected["right_surplus"])
    assert result.matches == (surplus == (0, 0))
    if "left_only" in expected:
        left, right = (_expected_rows(case, expected[name]) for name in ("left_only", "right_only"))
        assert _found_rows(case, expected, result, "left") == left - right
        assert _found_rows(case, expected, result, "right") == right - left
    if "discrepancies" in expected:
        found = {row["column"].upper(): row["changed"] for row in result.column_statistics.to_arrow().to_pylist()}
        assert {name: found[name] for name in expected["discrepancies"]} == expected["discrepancies"]
    if "saved_left_count" in expected:
        result.save_csv(folder / "saved")
        for side in ("left", "right"):
            with open(folder / f"saved/{side}_only.csv", newline="") as file:
                assert len(list(csv.DictReader(file))) == expected[f"saved_{side}_count"]


def _check_order(case, result):
    options = case["options"]
    for name in ("left_only", "right_only"):
        table = getattr(result, name).drop(*options["drop_from_result"])
        rows = table.order_by(*options["order_by"], descending=not options["ascending"]).with_repeats().to_arrow()
        assert [list(row.values()) for row in rows.to_pylist()] == [
            [*entry["row"], entry["repeat"]] for entry in case["expect"][name]
        ]


def _expected_rows(case, entries):
    """Rows of canonical text, with their repeats. The cases give text only where a side is made of documents."""
    rows = Counter()
    for entry in entries:
        cells = entry["row"]
        if "text" in _kinds(case) or not _kinds(case) & {"json", "dynamodb"}:
            types = ["CLOB"] if "text" in _kinds(case) else case["left"]["types"]
            cells = [render(sql_column(kind, [cell]))[0].as_py() for kind, cell in zip(types, cells, strict=True)]
        rows[tuple(cells)] += entry["repeat"]
    return rows


def _found_rows(case, expected, result, side):
    table = result.side_by_side.to_arrow()
    by_name = {field.name.lower(): field for field in table.schema}
    columns = []
    for name in expected["columns"]:
        field = by_name.get(f"{side}.{name.lower()}") or by_name[name.lower()]
        array = table[field.name].combine_chunks()
        is_document = (field.metadata or {}).get(b"megadiff.kind") == b"document"
        texts = array if is_document else render(array)
        if not is_document and _kinds(case) & {"json", "dynamodb"}:  # the cases give JSON text as it is compared
            texts = as_json_containers(texts)
        columns.append(texts.to_pylist())
    kept = ("changed", f"{side}_only")
    return Counter(tuple(row) for kind, *row in zip(table[0].to_pylist(), *columns, strict=True) if kind in kept)
