"""Sources that are files: one module for each format."""
