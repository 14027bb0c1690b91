"""`[repair]`: taking in events that came late."""

from datetime import timedelta
from typing import Self

from pydantic import Field, model_validator

from streamgom.config.base import Duration, Settings

_EVERY = timedelta(minutes=5)


class RepairSettings(Settings):
    within: Duration | None = Field(
        None,
        description="Turns repair on: how late an event may be and still be taken in. Events are "
        "kept for this long beside the first store. Without it, a final row never changes.",
    )
    every: Duration = Field(
        _EVERY,
        description="How often late events are applied. Each repair rewrites the files that hold "
        "a changed row, so less costs more.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.within is None and self.every != _EVERY:
            raise ValueError('`every` does nothing alone; add within = "3d" to turn repair on')
        if self.within == timedelta(0) or not self.every:
            raise ValueError("`within` and `every` must be above 0; leave [repair] out for none")
        return self
