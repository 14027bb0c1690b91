"""`[job]` with `kind = "flows"`."""

from datetime import timedelta
from typing import Literal

from pydantic import Field, field_validator

from streamgom.config.base import Duration, Names, Settings

PROTOCOLS = ("tcp", "udp", "icmp")
TUNNEL_DEPTH = 4


class FlowSettings(Settings):
    kind: Literal["flows"] = Field("flows", description="Selects this job.")
    protocols: Names = Field(
        ("tcp",),
        description="Any of `tcp`, `udp` and `icmp`. With more than TCP, results have the column "
        "`proto`. Packets of the others count as filtered.",
    )
    by_tunnel: bool = Field(
        False,
        description="Keep each overlay's flows apart, and name it in the column `tunnel`. Without "
        "it, equal addresses and ports in two overlays are one flow.",
    )
    tunnel_depth: int = Field(
        TUNNEL_DEPTH,
        ge=0,
        le=16,
        description="How many tunnels, one inside another, are opened. With 0, a tunnel over UDP "
        "is a UDP flow.",
    )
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
    datagram_timeout: Duration = Field(
        timedelta(minutes=1),
        description="Takes the place of `timeout` for UDP and ICMP. DNS waits 9 to 19 seconds.",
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

    @field_validator("protocols")
    @classmethod
    def _know_protocols(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        names = {name.strip().lower() for name in given}
        if not names or not names <= set(PROTOCOLS):
            raise ValueError(f"{','.join(given)!r} is not a list of protocols like tcp,udp,icmp")
        return tuple(name for name in PROTOCOLS if name in names)
