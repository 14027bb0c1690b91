"""`[job]` with `kind = "statements"`."""

from typing import Literal

from pydantic import Field

from streamgom.config.base import Settings


class StatementSettings(Settings):
    kind: Literal["statements"] = Field("statements", description="Selects this job.")
