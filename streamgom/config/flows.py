"""`[job]` with `kind = "flows"`."""

from typing import Literal

from pydantic import Field

from streamgom.config.base import Settings


class FlowSettings(Settings):
    kind: Literal["flows"] = Field("flows", description="Selects this job.")
