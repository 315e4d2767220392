"""The steps of a pipeline: one module for each."""
