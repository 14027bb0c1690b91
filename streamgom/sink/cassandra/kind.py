"""The kind `cassandra`: a job's tables in a keyspace."""

import re

from streamgom.config.sink import SinkSettings
from streamgom.errors import ConfigError
from streamgom.sink.address import Address, split_servers
from streamgom.sink.base import Store

FORM = "cassandra://host:port/keyspace"


def parse(kind: str, text: str) -> Address:
    hosts, path = split_servers(text, 9042)
    if not (names := re.fullmatch(r"(\w{1,48})(?:[/.](\w{1,36}))?", path, re.ASCII)):
        raise ConfigError(
            f"{text}: expected {FORM}, where the keyspace's name has up to 48 letters, digits "
            "and underscores"
        )
    return Address(kind, names[1], hosts, names[2].lower() if names[2] else None)


def open_store(address: Address, settings: SinkSettings, job: str | None) -> Store:
    from streamgom.sink.cassandra.keyspace import Keyspace

    return Keyspace(address, settings.cassandra, job)
