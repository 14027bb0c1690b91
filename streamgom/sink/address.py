"""What users write for a destination or a source."""

import re
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType

from streamgom.errors import ConfigError
from streamgom.sink import registry

_HOST = re.compile(r"(?P<host>[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::(?P<port>[0-9]{1,5}))?")


@dataclass(frozen=True)
class Address:
    #: Its key in the registry.
    kind: str
    #: The folder, the bucket's URL, the keyspace or the topic.
    name: str
    #: Servers, as `host:port`.
    hosts: tuple[str, ...] = ()
    #: One table among several under the name.
    table: str | None = None

    def __str__(self) -> str:
        if self.hosts:
            path = f"{self.name}/{self.table}" if self.table else self.name
            return f"{self.kind}://{','.join(self.hosts)}/{path}"
        return self.name if self.kind == registry.DEFAULT else f"{self.kind}:{self.name}"

    @property
    def place(self) -> str:
        """The same for two spellings of one destination."""
        if self.hosts:
            return str(self)
        return self.name if "://" in self.name else str(Path(self.name).resolve())


def parse_address(given: str | Path) -> Address:
    if isinstance(given, Path):
        return Address(registry.DEFAULT, str(given.expanduser()))
    text = given.strip()
    _refuse_secrets(text)
    word, colon, _ = text.partition(":")
    kind = word.lower() if colon and word.lower() in registry.SINKS else registry.DEFAULT
    address: Address = module_of(kind).parse(kind, text)
    return address


def module_of(kind: str) -> ModuleType:
    return import_module(registry.SINKS[kind])


def not_an_address(cause: str) -> ConfigError:
    *forms, last = dict.fromkeys(module_of(kind).FORM for kind in registry.SINKS)
    return ConfigError(f"{cause}; write {', '.join(forms)} or {last}")


def split_servers(text: str, default_port: int) -> tuple[tuple[str, ...], str]:
    """The hosts and the path of `kind://a,b:9142/path`, where `a` has the port of `b`."""
    kind, _, rest = text.partition(":")
    if not rest.startswith("//"):
        raise not_an_address(f"{kind}: must be followed by //")
    servers, _, path = rest[2:].rstrip("/").partition("/")
    hosts: list[str] = []
    port = default_port
    for server in reversed(servers.split(",")):
        found = _HOST.fullmatch(server.strip())
        if not found or not 0 < (port := int(found["port"] or port)) < 65536:
            raise ConfigError(f"{text}: {server!r} is not a host:port")
        hosts.insert(0, f"{found['host']}:{port}")
    return tuple(hosts), path


def _refuse_secrets(text: str) -> None:
    url = re.match(r"(?s)(?:\w+:(?://)?)??([A-Za-z][A-Za-z0-9+]*)://(?!\w+://)(.*)", text)
    if not url or url[1].lower() in ("file", "avro", "parquet"):
        return
    # A password may have a slash in it, and an object's name an @.
    if "@" in (url[2] if ":" in url[2] else url[2].partition("/")[0]):
        raise ConfigError(
            f"a {url[1].lower()}:// address may not hold a user or password, as addresses are "
            "shown in logs; give them in the environment or in files "
            "(see docs/tasks/secure-connections.md)"
        )
