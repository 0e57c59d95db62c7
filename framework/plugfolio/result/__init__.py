"""A result as plain data, and its files."""
