"""`[input]`: how records become events."""

from datetime import timedelta

from pydantic import Field

from streamgom.config.base import Duration, Names, Settings


class InputSettings(Settings):
    format: str = Field("auto", description="The format's name, or `auto` to recognise it.")
    key: Names = Field((), description="The field or fields that name an event's key.")
    time: str | None = Field(None, description="The field that holds an event's time.")
    order: str | None = Field(None, description="A field that orders events with equal times.")
    by_vlan: bool = Field(False, description="For captures: keep each VLAN's flows apart.")
    strict: bool = Field(False, description="Stop a run on files at the first rejected record.")
    lateness: Duration = Field(
        timedelta(minutes=1),
        description="How far behind its partition's clock an event may be before it is late.",
    )
    idle: Duration = Field(
        timedelta(minutes=1),
        description="How long a caught-up partition is silent before it stops holding others back.",
    )

    def identity(self) -> dict[str, object]:
        """The settings that shape results, which a destination records and holds later runs to."""
        return self.model_dump(
            mode="json", include={"key", "time", "order", "by_vlan"}, exclude_defaults=True
        )
