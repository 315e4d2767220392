"""Hints: guess why a path differs, and suggest a rule that would accept the difference."""
