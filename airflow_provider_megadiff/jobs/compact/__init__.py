"""Merge increments into one dataset that has the latest version of each row."""
