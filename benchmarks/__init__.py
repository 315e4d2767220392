"""Benchmarks of megadiff and similar tools, on seeded data. Run `python -m benchmarks --help`."""
