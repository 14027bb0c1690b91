"""Statements: one account for one period, with a running balance."""

from streamgom.config.statements import StatementSettings
from streamgom.jobs.statements.currencies import StatementsByCurrency
from streamgom.jobs.statements.job import Statements
from streamgom.model.job import Job

__all__ = ["Statements", "statements_job"]


def statements_job(settings: StatementSettings) -> Job:
    return StatementsByCurrency(settings) if settings.by_currency else Statements(settings)
