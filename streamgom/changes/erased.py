"""Each store's record of erasures, which every writer of results honours."""

import hashlib
import secrets
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import or_

import pyarrow as pa

from streamgom.model.erasures import SECRET_BYTES, Erasures
from streamgom.sink.metadata import Metadata

#: A running service writes nothing without having looked for new erasures within this time.
NOTICE_SECONDS = 1.0
_PREFIX, _LAST = "erased-", "last-erasure"
#: So that each record is under a megabyte: it is written atomically, and fits in Kafka.
_KEYS_IN_A_RECORD = 10_000


def last_erasure(metadata: Metadata) -> bytes | None:
    """It changes with each erasure, and is cheaper to look at than a list of the records."""
    return metadata.load(_LAST)


def erasure_names(metadata: Metadata) -> list[str]:
    return metadata.names(_PREFIX)


def load_erasures(stores: Iterable[Metadata]) -> Erasures:
    found = []
    for metadata in stores:
        for name in metadata.names(_PREFIX) if last_erasure(metadata) else ():
            if (stored := metadata.load(name)) is not None:
                found.append(Erasures.from_bytes(stored, f"the record {name} beside the results"))
    return reduce(or_, found, Erasures())


def record_erasure(stores: Sequence[Metadata], keys: pa.Array, now: int) -> Erasures:
    """Gives all erasures so far. The new one is the latest, even if the clock was set back."""
    known = load_erasures(stores)
    time, secret = max(now, known.latest + 1), known.secret or secrets.token_bytes(SECRET_BYTES)
    records = list(in_records(keys, time, secret))
    for metadata in stores:
        keep_erasures(metadata, records)
    return reduce(or_, records, known)


def keep_erasures(metadata: Metadata, records: Sequence[Erasures]) -> None:
    """Each record is named by its content, so keeping it again changes nothing."""
    name = ""
    for record in records:
        stored = record.to_bytes()
        name = f"{_PREFIX}{record.latest}-{hashlib.sha256(stored).hexdigest()[:16]}"
        metadata.save(name, stored)
    if name:
        metadata.save(_LAST, name.encode())


def in_records(keys: pa.Array, time: int, secret: bytes) -> Iterator[Erasures]:
    for first in range(0, len(keys), _KEYS_IN_A_RECORD):
        yield Erasures.of(keys[first : first + _KEYS_IN_A_RECORD], time, secret)
