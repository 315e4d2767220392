"""Match the rows of one partition, and report how the matched rows differ."""
