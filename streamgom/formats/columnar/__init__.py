"""Parquet, Arrow, and tables handed in from Python."""
