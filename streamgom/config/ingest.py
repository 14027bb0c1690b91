"""`[ingest]`: files that the service replays by itself."""

from pydantic import Field

from streamgom.config.base import Settings, Strings


class IngestSettings(Settings):
    files: Strings = Field((), description="Folders, buckets or globs to watch.")
