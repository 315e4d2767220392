"""What every job runs on: splits, batches, memory, spill files, partitioning and retries."""
