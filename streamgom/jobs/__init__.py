"""What becomes of each key's events: sessions, flows, statements and users' own jobs."""

from streamgom.config import Config
from streamgom.config.flows import FlowSettings
from streamgom.config.sessions import SessionSettings
from streamgom.config.statements import StatementSettings
from streamgom.errors import ConfigError
from streamgom.model.job import Job


def build_job(config: Config) -> Job:
    """Only the job that runs is imported, which keeps small runs quick."""
    settings = config.job
    if config.sink.events_to and not isinstance(settings, SessionSettings):
        raise ConfigError("sink.events_to: only sessions label their events; leave it out")
    if (config.input.fields or config.input.dedupe) and isinstance(settings, FlowSettings):
        raise ConfigError("input: packets have no fields to derive from or to dedupe by")
    if config.input.fields:
        from streamgom.expressions.scope import scope_of

        # A wrong expression is refused, and look-up files are read, before any input.
        scope_of(config.input)
    match settings:
        case SessionSettings():
            from streamgom.jobs.sessions import sessions_job

            return sessions_job(settings, config)
        case FlowSettings():
            from streamgom.jobs.flows import Flows

            return Flows(settings)
        case StatementSettings():
            from streamgom.jobs.statements import statements_job

            return statements_job(settings)
        case _:
            from streamgom.jobs.custom import load_job

            return load_job(settings)
