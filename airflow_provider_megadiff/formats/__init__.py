"""File formats and data frames: their bytes and values, to Arrow and back."""
