"""`[kafka]`: the brokers and the input topic."""

from pydantic import Field

from streamgom.config.base import Names, Settings


class KafkaSettings(Settings):
    brokers: Names = Field(("localhost:9092",), description="Bootstrap servers, as `host:port`.")
    topic: str | None = Field(None, description="The input topic. The default is `NAME-input`.")
