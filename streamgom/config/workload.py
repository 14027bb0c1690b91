"""`[workload]`: the reads that the cost model plans for."""

from pydantic import Field

from streamgom.config.base import Settings


class WorkloadSettings(Settings):
    lookups: float = Field(0, ge=0, description="Look-ups by key in a period.")
