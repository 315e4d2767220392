"""The names of the files in the folder of a saved comparison or reconciliation."""

SUMMARY_FILE = "summary.json"
"""It is written last, so a folder that has it holds a whole result."""
REPORT_FILE = "report.html"
TABLES_FOLDER = "tables"
"""In a reconciliation, it holds a folder for each table."""
JOB_FILE = "job.yaml"
"""In such a table's folder, the job that compares that table alone."""
