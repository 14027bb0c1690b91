"""`[job]` with `kind = "sessions"`."""

from datetime import timedelta
from typing import Literal

from pydantic import Field

from streamgom.config.base import Duration, Names, Settings


class SessionSettings(Settings):
    kind: Literal["sessions"] = Field("sessions", description="Selects this job.")
    gap: Duration = Field(
        timedelta(minutes=30), description="A pause longer than this ends a session."
    )
    max_duration: Duration | None = Field(
        None, description="An event more than this after a session's start begins a new one."
    )
    collect: Names = Field(
        (), description="Fields whose values are listed in time order, a column each."
    )
    collect_limit: int = Field(
        1000, ge=1, le=1_000_000, description="How many of a session's first values are listed."
    )
    pauses: bool = Field(
        False, description="Add a histogram of each session's pauses, which the report draws."
    )
