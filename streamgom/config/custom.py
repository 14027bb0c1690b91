"""`[job]` with `kind = "module:Class"`."""

from pydantic import Field

from streamgom.config.base import Settings


class CustomJobSettings(Settings):
    kind: str = Field(description="The job, as `module:Class`.")
