"""The kinds `parquet` and `avro`: a folder of files, on a disk or in a bucket."""

import re
from pathlib import Path

from streamgom.config.sink import SinkSettings
from streamgom.sink.address import Address, not_an_address
from streamgom.sink.base import Store
from streamgom.sources.buckets import is_in_bucket

FORM = "a folder or an s3://, gs:// or az:// address (after avro: for Avro files)"


def parse(kind: str, text: str) -> Address:
    text = re.sub(rf"(?i)^{kind}:(//)?|^file://", "", text)
    if not text:
        raise not_an_address("the destination is empty")
    if url := re.fullmatch(r"(?s)([A-Za-z][A-Za-z0-9+]*)://(.*)", text):
        name = f"{url[1].lower()}://{url[2].rstrip('/')}"
        if not is_in_bucket(name) or not url[2].rstrip("/"):
            raise not_an_address(f"{text}: not a destination")
        return Address(kind, name)
    if (scheme := re.match(r"(\w+):", text)) and is_in_bucket(f"{scheme[1].lower()}://"):
        raise not_an_address(f"{scheme[1]}: must be followed by //")
    return Address(kind, str(Path(text).expanduser()))


def open_store(address: Address, settings: SinkSettings, job: str | None) -> Store:
    from streamgom.sink.files.folder import Folder

    return Folder(address, settings)
