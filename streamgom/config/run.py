"""`[run]`: what a run on files may use."""

from pathlib import Path

from pydantic import Field

from streamgom.config.base import Settings, Size


class RunSettings(Settings):
    memory: Size = Field(
        Size(512 << 20),
        ge=Size(1 << 20),
        description="The budget for events in memory, beside open keys. The rest spills to disk.",
    )
    threads: int | None = Field(
        None, ge=1, le=1024, description="Worker threads. The default is one for each core."
    )
    spill: Path | None = Field(
        None, description="The folder to spill to. The default is the system's temporary folder."
    )
