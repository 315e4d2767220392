"""Open files as sources, with one module for each format."""
