"""Segments in, results out: the order-preserving merge, the reducer and its state."""
