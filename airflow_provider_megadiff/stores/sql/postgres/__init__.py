"""PostgreSQL, planned through psycopg and streamed to Arrow through ADBC."""
