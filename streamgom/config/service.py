"""`[service]`: how the always-on roles work."""

from pydantic import Field

from streamgom.config.base import Settings


class ServiceSettings(Settings):
    reducers: int = Field(8, ge=1, description="Shuffle partitions, fixed for the pipeline.")
