"""Stores that write rows by their ids: their contract, and runs and corrections on them."""
