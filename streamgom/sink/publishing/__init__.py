"""Stores that publish whole files: their contract, and runs and corrections on them."""
