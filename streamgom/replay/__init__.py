"""Files into the input topic: each record once, and every partition in time order.

`survey` finds what the files hold beyond the `catalog`, and `epochs` assigns that to partitions as
tasks. The `ledger` makes an epoch official. A task is read by `reading` and written by `sending`.
`command`, `controller` (with its `leader`) and `worker` are the three programs that do so.
"""
