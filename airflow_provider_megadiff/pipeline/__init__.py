"""The steps of an ingest job: batches in, batches out."""
