"""Replace the rows of a Delta table: workers write Parquet files, and one commit publishes them."""
