"""Read JSON: an array, one object, or JSON Lines."""
