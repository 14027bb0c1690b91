"""`[sink]`: where results go."""

from pydantic import Field

from streamgom.config.base import Settings, Strings


class SinkSettings(Settings):
    to: Strings = Field((), description="Destinations. Each gets every row.")
    choose: Strings = Field((), description="Destinations of which the cost model picks one.")
