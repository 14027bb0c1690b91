"""The cost model: which store is cheapest for a workload, and how its files are best laid out.

`layouts` counts the work of writes and reads, `prices` turns work into seconds, and `choice`
compares the totals. `service`, `runs` and `corrections` act on the answer, as clients of
the sinks. A config with no `sink.choose` and no `[workload]` never loads this package.
"""
