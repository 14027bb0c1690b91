"""What becomes of each key's events: sessions, flows, statements and users' own jobs."""

from streamgom.config import Config, JobSettings
from streamgom.config.flows import FlowSettings
from streamgom.config.sessions import SessionSettings
from streamgom.config.statements import StatementSettings
from streamgom.model.job import Job


def build_job(config: Config | JobSettings) -> Job:
    """Only the job that runs is imported, which keeps small runs quick."""
    settings = config.job if isinstance(config, Config) else config
    match settings:
        case SessionSettings():
            from streamgom.jobs.sessions import Sessions

            return Sessions(settings)
        case FlowSettings():
            from streamgom.jobs.flows import Flows

            return Flows(settings)
        case StatementSettings():
            from streamgom.jobs.statements import Statements

            return Statements(settings)
        case _:
            from streamgom.jobs.custom import load_job

            return load_job(settings)
