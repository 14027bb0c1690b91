"""The corrections that a person asks for: `rebuild` and `erase`."""
