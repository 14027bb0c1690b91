"""Statements: one account for one period, with a running balance."""

from streamgom.jobs.statements.job import Statements

__all__ = ["Statements"]
