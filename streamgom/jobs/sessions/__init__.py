"""Sessions: a key's events until a pause longer than the gap."""

from streamgom.config import Config
from streamgom.config.sessions import SessionSettings
from streamgom.jobs.sessions.job import Sessions

__all__ = ["Sessions", "sessions_job"]


def sessions_job(settings: SessionSettings, config: Config, label_rows: bool = False) -> Sessions:
    """With `label_rows`, each labelled event has the row of the table that it came from."""
    splits = settings.split_daily, settings.split_before, settings.split_after
    has_rules = settings.split_on_change or any(split is not None for split in splits)
    if (
        has_rules
        or settings.aggregates
        or config.input.dedupe
        or config.sink.events_to
        or label_rows
    ):
        from streamgom.jobs.sessions.definition import Definition

        return Sessions(settings, Definition(settings, config, label_rows))
    return Sessions(settings)
