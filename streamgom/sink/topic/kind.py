"""The kind `kafka`: a topic of JSON records."""

import re

from streamgom.config.sink import SinkSettings
from streamgom.errors import ConfigError
from streamgom.sink.address import Address, split_servers
from streamgom.sink.base import Description, WriteOnlySink

FORM = "kafka://host:port/topic"


def parse(kind: str, text: str) -> Address:
    hosts, topic = split_servers(text, 9092)
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic):
        raise ConfigError(f"{text}: expected {FORM}")
    return Address(kind, topic, hosts)


def open_sink(address: Address, description: Description, settings: SinkSettings) -> WriteOnlySink:
    from streamgom.sink.topic.sink import TopicSink

    return TopicSink(address, description, settings)
