"""Make the right side of a comparison equal the left."""
