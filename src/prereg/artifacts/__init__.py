"""Content-addressed files, and reading typed tables."""
