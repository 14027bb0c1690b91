"""Log lines, JSON and delimited tables."""
