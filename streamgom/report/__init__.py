"""One HTML page about stored results."""
