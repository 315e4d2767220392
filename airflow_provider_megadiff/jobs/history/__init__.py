"""What is kept of each run of a scheduled comparison, and for how long."""
