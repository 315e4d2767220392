"""LEFT RIGHT: MegaSparkDiff's method on local Spark. Group and count each side, and subtract both ways."""

import json
import os
import sys

from pyspark.sql import DataFrame, SparkSession


def surplus(left: DataFrame, right: DataFrame) -> dict[str, int]:
    """Count the rows that only the left side has, and those that only the right side has."""
    left, right = (side.groupBy(*side.columns).count() for side in (left, right))
    return {"left_only": left.subtract(right).count(), "right_only": right.subtract(left).count()}


if __name__ == "__main__":
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    builder = SparkSession.builder.master("local[*]").config("spark.driver.memory", "4g")
    with builder.config("spark.ui.enabled", "false").getOrCreate() as spark:
        print(json.dumps(surplus(*map(spark.read.parquet, sys.argv[1:]))))
