"""Where results are stored."""
