"""The cost model: which store is cheapest for a workload, and how its files are best laid out.

`layouts` counts the work of writes and reads, `prices` turns work into seconds, and `choice`
compares the totals. `stores`, `output` and `reading` act on the answer.
"""
