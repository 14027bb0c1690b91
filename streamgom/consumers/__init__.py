"""Chunks in, segments out: group, order and the partition clock."""
