"""SQL databases: one reader, and a dialect for each way to reach a database."""
