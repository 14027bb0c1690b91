"""Runnable examples, and the generator of their input."""
