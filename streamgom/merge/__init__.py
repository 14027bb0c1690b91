"""Step 3 of group-order-merge: segments in, results out. Start at `merge.py`."""
