"""Bytes to event batches."""
