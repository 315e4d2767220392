"""Compare two sources."""
