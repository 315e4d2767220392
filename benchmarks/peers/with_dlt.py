"""PARQUET URL FOLDER: dlt loads Arrow batches into shop.orders, through CSV files and COPY."""

import json
import os
import sys

os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"

import dlt
import pyarrow.parquet as pq

path, url, folder = sys.argv[1:]
file = pq.ParquetFile(path)
pipeline = dlt.pipeline("load", folder, destination=dlt.destinations.postgres(url), dataset_name="shop")
pipeline.run(file.iter_batches(), table_name="orders", write_disposition="replace", loader_file_format="csv")
print(json.dumps({"rows_written": file.metadata.num_rows}))
