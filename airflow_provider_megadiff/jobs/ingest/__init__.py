"""Load a source into a sink."""
