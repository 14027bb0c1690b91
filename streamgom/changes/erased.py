"""Each store's record of erasures, which every writer of results honours."""

import hashlib
import secrets
from collections.abc import Iterable, Sequence

import pyarrow as pa

from streamgom.model.erasures import SECRET_BYTES, Erasures
from streamgom.sink.metadata import Metadata

#: A running service writes nothing without having looked for new erasures within this time.
NOTICE_SECONDS = 1.0
_PREFIX, _LAST = "erased-", "last-erasure"


def last_erasure(metadata: Metadata) -> bytes | None:
    """It changes with each erasure, and is cheaper to look at than a list of the records."""
    return metadata.load(_LAST)


def load_erasures(stores: Iterable[Metadata], skipped: set[str] | None = None) -> Erasures:
    """It leaves out the records that `skipped` names, and adds the names of the others to it."""
    found: dict[str, Erasures] = {}
    skipped = set() if skipped is None else skipped
    for metadata in stores:
        names = metadata.names(_PREFIX) if last_erasure(metadata) else []
        for name in sorted(set(names) - skipped - found.keys()):
            if (stored := metadata.load(name)) is not None:
                found[name] = Erasures.from_bytes(stored, f"the record {name} beside the results")
    skipped.update(found)
    return Erasures.union(found.values())


def record_erasure(stores: Sequence[Metadata], keys: pa.Array, now: int) -> Erasures:
    """Gives all erasures so far. The new one is the latest, even if the clock was set back."""
    known = load_erasures(stores)
    time, secret = max(now, known.latest + 1), known.secret or secrets.token_bytes(SECRET_BYTES)
    new = Erasures.of(keys, time, secret)
    for metadata in stores:
        keep_erasures(metadata, new)
    return known | new


def keep_erasures(metadata: Metadata, erasures: Erasures) -> None:
    """Each record is named by its content, so keeping it again changes nothing."""
    name = ""
    for record in erasures.records():
        stored = record.to_bytes()
        name = f"{_PREFIX}{record.latest}-{hashlib.sha256(stored).hexdigest()[:16]}"
        metadata.save(name, stored)
    if name:
        metadata.save(_LAST, name.encode())
