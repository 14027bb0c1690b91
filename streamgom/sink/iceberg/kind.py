"""The kind `iceberg`: a table in a named catalog, or in a local warehouse that has its own."""

import re
from pathlib import Path

from streamgom.config.extras import require
from streamgom.config.sink import SinkSettings
from streamgom.errors import ConfigError
from streamgom.sink.address import Address
from streamgom.sink.base import Store

FORM = "iceberg://catalog/namespace.table"
_TABLE = r"[\w-]+(?:\.[\w-]+)+"


def parse(kind: str, text: str) -> Address:
    rest = text.partition(":")[2].rstrip("/")
    if named := re.fullmatch(rf"//([\w.-]+)/({_TABLE})", rest):
        return Address(kind, named[2], (named[1],))
    if re.fullmatch(rf"(?s)(?!//(?!/)|\w+://)(.*/)?{_TABLE}", rest):
        return Address(kind, str(Path(rest).expanduser()))
    raise ConfigError(
        f"{text}: write iceberg:FOLDER/NAMESPACE.TABLE for a local warehouse, or "
        "iceberg://CATALOG/NAMESPACE.TABLE for a catalog, which a table in a bucket needs"
    )


def open_store(address: Address, settings: SinkSettings, job: str | None) -> Store:
    require("pyiceberg", address)
    from streamgom.sink.iceberg.store import IcebergStore

    return IcebergStore(address, settings)
