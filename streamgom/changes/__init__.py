"""How stored results are corrected. Repair, `rebuild` and `erase` share it.

It reads no clock, and reaches the stores only through their contracts, so the simulator runs it.
"""
