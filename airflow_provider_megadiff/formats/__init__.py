"""Convert file formats and data frames to Arrow, and back."""
