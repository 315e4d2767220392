"""Avro container files, read and written a column at a time."""
