"""Iceberg tables. Only this folder imports PyIceberg, and `kind.py` does not."""
