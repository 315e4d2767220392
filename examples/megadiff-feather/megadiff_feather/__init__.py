"""Feather files as a megadiff source and sink."""
