"""Files into topics: the ledger, tasks and their controller."""
