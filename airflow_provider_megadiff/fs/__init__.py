"""Access files on any file system: paths, listings, blocks of text and byte ranges."""
