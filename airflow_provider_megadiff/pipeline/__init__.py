"""The row stream that every job reads, and the steps that transform it."""
