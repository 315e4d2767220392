"""The values of pandas frames."""
