"""What Arrow's Parquet reader leaves undecoded."""
