"""`[job]` with `kind = "sessions"`."""

import re
from collections.abc import Callable
from datetime import timedelta
from typing import Any, Literal, Self

from pydantic import Field, PrivateAttr, field_validator, model_validator

from streamgom.config.base import Duration, Expression, Expressions, Names, Settings, find_zone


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
    split_daily: str | None = Field(
        None, description="A zone, such as `Europe/Paris` or `UTC`, whose midnight ends a session."
    )
    split_on_change: Names = Field(
        (),
        description="Fields in which a value other than the session's last begins a new session. "
        "Neither a null nor a first value does.",
    )
    split_before: Expression | None = Field(
        None, description="A condition: an event that meets it begins a new session."
    )
    split_after: Expression | None = Field(
        None, description="A condition: an event that meets it is the last of its session."
    )
    aggregates: Expressions = Field(
        default_factory=dict,
        description="Columns of your own, each a name and an SQL aggregate of the events.",
    )
    aggregate_limit: int = Field(
        10_000,
        ge=1,
        le=1_000_000,
        description="`count(distinct)` stops at this number, and `list` keeps so many first "
        "values. An open session holds them in memory.",
    )

    _gap_has_no_unit: bool = PrivateAttr(False)

    @property
    def gap_has_no_unit(self) -> bool:
        return self._gap_has_no_unit

    @model_validator(mode="wrap")
    @classmethod
    def _note_bare_gap(cls, given: Any, check: Callable[[Any], Self]) -> Self:
        settings = check(given)
        if isinstance(given, dict) and re.fullmatch(r"\s*[\d.]+\s*", str(given.get("gap"))):
            settings._gap_has_no_unit = True
        return settings

    @field_validator("split_daily")
    @classmethod
    def _check_zone(cls, given: str | None) -> str | None:
        return None if given is None else find_zone(given)

    @field_validator("split_on_change")
    @classmethod
    def _check_fields(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not all(names) or any("(" in name for name in names):
            raise ValueError("name fields; for an expression, first make it a derived field")
        return names
