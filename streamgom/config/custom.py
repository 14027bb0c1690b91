"""`[job]` with `kind = "module:Class"`."""

from pydantic import ConfigDict, Field

from streamgom.config.base import Settings


class CustomJobSettings(Settings):
    """Every other key is an argument of the class, and is checked when the class is loaded."""

    model_config = ConfigDict(extra="allow")

    kind: str = Field(
        description="A job of your own, as `module:Class`. The module is installed or lies in the "
        "current folder. The section's other keys are the arguments of the class."
    )
