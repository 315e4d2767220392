"""LEFT RIGHT KEY: datacompy on polars, with its report. Documents become a table of sorted JSON texts first."""

import json
import sys

import polars as pl
from datacompy import PolarsCompare


def load(path: str) -> pl.DataFrame:
    """Read a file as a polars frame."""
    if path.endswith(".parquet"):
        return pl.read_parquet(path)
    encode = json.JSONEncoder(sort_keys=True).encode
    with open(path) as lines:
        return pl.DataFrame([{name: encode(value) for name, value in json.loads(line).items()} for line in lines])


left, right, key = sys.argv[1:]
comparison = PolarsCompare(load(left), load(right), join_columns=key)
print(comparison.report())
answer = {
    "changed": len(comparison.intersect_rows) - comparison.count_matching_rows(),
    "left_only": len(comparison.df1_unq_rows),
    "right_only": len(comparison.df2_unq_rows),
}
print(json.dumps(answer))
