"""Read delimited text: `sniff` decides how, and `reader` does exactly that."""
