"""Typed Faust records for the results in a `kafka://` destination.

Give one as a topic's `value_type`. A column that a record does not declare, such as a collected
field, still becomes an attribute. For a job of your own, subclass `Result`.
"""

from datetime import datetime
from decimal import Decimal

import faust

from streamgom.sink.payload import PAYLOAD

__all__ = ["Flow", "Line", "Result", "Session", "Statement"]


class Result(faust.Record, serializer="json", coerce=True, include_metadata=False):
    """What every result has. A result can arrive more than once, always with the same `id`."""

    v: int
    id: str
    key: str
    start: datetime
    end: datetime

    def __post_init__(self) -> None:
        PAYLOAD.check(self.v, "a result's payload")


class Session(Result):
    """The columns from `bytes` on are `None` where the input does not have them."""

    events: int
    duration: float
    closed_by: str
    bytes: int | None = None
    errors: int | None = None
    entry_page: str | None = None
    exit_page: str | None = None
    referrer: str | None = None
    user_agent: str | None = None
    pauses: list[int] | None = None


class Flow(Result):
    """One TCP connection, with Zeek's names."""

    orig_h: str
    orig_p: int
    resp_h: str
    resp_p: int
    conn_state: str
    history: str
    events: int
    duration: float
    orig_pkts: int
    resp_pkts: int
    orig_ip_bytes: int
    resp_ip_bytes: int
    community_id: str
    closed_by: str
    orig_bytes: int | None = None
    resp_bytes: int | None = None
    vlan: int | None = None
    inner_vlan: int | None = None


class Line(faust.Record, serializer="json", coerce=True, include_metadata=False):
    """A line of a statement, with the balance after it."""

    time: datetime
    amount: Decimal
    balance: Decimal


class Statement(Result):
    """One account for one period."""

    period: str
    events: int
    opening: Decimal
    credits: Decimal
    debits: Decimal
    closing: Decimal
    lines: list[Line]
