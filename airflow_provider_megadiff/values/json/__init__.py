"""Documents, held as canonical JSON text."""
