"""Casts of whole columns: nested types, inferred types, and the errors that they give."""
