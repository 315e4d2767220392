"""Delta and Iceberg tables. Their libraries list the live files, and our own Parquet reader reads the values."""
