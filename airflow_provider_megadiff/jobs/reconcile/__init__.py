"""Compare every table of two databases or folders."""
