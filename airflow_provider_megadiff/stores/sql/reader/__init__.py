"""The SQL reader. It plans and reads every table, and imports no dialect."""
