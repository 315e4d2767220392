"""Convert pandas frames and their metadata."""
