"""Excel workbooks in the .xlsx format."""
