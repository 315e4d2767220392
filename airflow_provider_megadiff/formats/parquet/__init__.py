"""Read Parquet files, including the values that Arrow's reader does not decode."""
