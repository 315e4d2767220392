"""Read and write Avro container files, a column at a time."""
