"""Sessions: a key's events until a pause longer than the gap."""

from streamgom.jobs.sessions.job import Sessions

__all__ = ["Sessions"]
