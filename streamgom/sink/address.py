"""What users write for a destination or a source."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from streamgom.errors import ConfigError

Kind = Literal["parquet", "avro", "cassandra", "kafka"]

_FORMS = (
    "write a folder or s3://bucket/prefix (either after avro: for Avro files), "
    "cassandra://host:port/keyspace or kafka://host:port/topic"
)
_HOST = re.compile(r"(?P<host>[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::(?P<port>[0-9]{1,5}))?")


@dataclass(frozen=True)
class Address:
    kind: Kind
    #: The folder, the `s3://` URL, the keyspace or the topic.
    name: str
    #: Servers, as `host:port`.
    hosts: tuple[str, ...] = ()
    #: The main table, where a Cassandra address names one.
    table: str | None = None

    def __str__(self) -> str:
        if self.hosts:
            path = f"{self.name}/{self.table}" if self.table else self.name
            return f"{self.kind}://{','.join(self.hosts)}/{path}"
        return f"avro:{self.name}" if self.kind == "avro" else self.name

    @property
    def place(self) -> str:
        """The same for two spellings of one destination."""
        if self.hosts:
            return str(self)
        return self.name if self.name.startswith("s3://") else str(Path(self.name).resolve())


def parse_address(given: str | Path) -> Address:
    if isinstance(given, Path):
        return Address("parquet", str(given.expanduser()))
    text = given.strip()
    kind: Kind = "avro" if text.lower().startswith("avro:") else "parquet"
    text = re.sub(r"(?i)^(avro|parquet):(//)?|^file://", "", text)
    if not text:
        raise ConfigError(f"the destination is empty; {_FORMS}")
    if not (url := re.fullmatch(r"(?s)([A-Za-z][A-Za-z0-9+]*)://(.*)", text)):
        if re.match(r"(?i)(cassandra|kafka|s3):", text):
            raise ConfigError(f"{text.partition(':')[0]}: must be followed by //; {_FORMS}")
        return Address(kind, str(Path(text).expanduser()))
    scheme, rest = url[1].lower(), url[2].rstrip("/")
    if "@" in (rest if scheme != "s3" or ":" in rest else rest.partition("/")[0]):
        raise ConfigError(
            f"a {scheme}:// address may not hold a user or password, as addresses are shown in "
            "logs; give them in the environment or in files (see docs/storage.md)"
        )
    if scheme == "s3" and rest:
        return Address(kind, f"s3://{rest}")
    if scheme == "cassandra" and kind != "avro":
        return _cassandra(text, rest)
    if scheme == "kafka" and kind != "avro":
        servers, _, topic = rest.partition("/")
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic):
            raise ConfigError(f"{text}: expected kafka://host:port/topic")
        return Address("kafka", topic, _hosts(text, servers, 9092))
    raise ConfigError(f"{text}: not a destination; {_FORMS}")


def _cassandra(text: str, rest: str) -> Address:
    servers, _, path = rest.partition("/")
    names = re.fullmatch(r"(\w{1,48})(?:[/.](\w{1,36}))?", path, re.ASCII)
    if not names:
        raise ConfigError(
            f"{text}: expected cassandra://host:port/keyspace, where the keyspace's name has up "
            "to 48 letters, digits and underscores"
        )
    table = names[2].lower() if names[2] else None
    return Address("cassandra", names[1], _hosts(text, servers, 9042), table)


def _hosts(text: str, servers: str, default_port: int) -> tuple[str, ...]:
    """A host with no port takes the last port given: `a,b:9142`."""
    hosts: list[str] = []
    port = default_port
    for server in reversed(servers.split(",")):
        found = _HOST.fullmatch(server.strip())
        if not found or not 0 < (port := int(found["port"] or port)) < 65536:
            raise ConfigError(f"{text}: {server!r} is not a host:port")
        hosts.insert(0, f"{found['host']}:{port}")
    return tuple(hosts)
