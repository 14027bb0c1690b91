"""`[job]` with `kind = "flows"`."""

from datetime import timedelta
from typing import Literal

from pydantic import Field

from streamgom.config.base import Duration, Settings


class FlowSettings(Settings):
    kind: Literal["flows"] = Field("flows", description="Selects this job.")
    timeout: Duration = Field(
        timedelta(minutes=5),
        description="A silence longer than this ends a flow that has not closed. "
        "Too short, and a quiet connection is cut into several rows.",
    )
    interactive_timeout: Duration = Field(
        timedelta(hours=1),
        description="Takes the place of `timeout` once a connection to port 21, 22, 23 or 513 "
        "(FTP, SSH, Telnet, rlogin) is established.",
    )
    close_wait: Duration = Field(
        timedelta(seconds=5),
        description="A silence longer than this ends a flow that was reset or has closed. "
        "Too short, and its last packets become a flow of their own.",
    )
    max_duration: Duration | None = Field(
        None,
        description="A packet more than this after a row's start begins the connection's next row. "
        "Without it, a connection that never ends is never written.",
    )
