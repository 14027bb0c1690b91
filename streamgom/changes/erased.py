"""Each store's record of erasures, which every writer of results honours."""

import secrets
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_

import pyarrow as pa

from streamgom.model.erasures import SECRET_BYTES, Erasures
from streamgom.sink.metadata import Metadata

#: A running service writes nothing without having looked for new erasures within this time.
NOTICE_SECONDS = 1.0
_PREFIX = "erased-"
#: So that each record is under a megabyte, and is written atomically.
_KEYS_IN_A_RECORD = 10_000


def erasure_names(metadata: Metadata) -> list[str]:
    """A record never changes, so the names tell whether there is a new erasure."""
    return metadata.names(_PREFIX)


def load_erasures(stores: Iterable[Metadata]) -> Erasures:
    found = []
    for metadata in stores:
        for name in erasure_names(metadata):
            if (stored := metadata.load(name)) is not None:
                found.append(Erasures.from_bytes(stored, f"the record {name} beside the results"))
    return reduce(or_, found, Erasures())


def record_erasure(stores: Sequence[Metadata], keys: pa.Array, now: int) -> Erasures:
    """Gives all erasures so far. The new one is the latest, even if the clock was set back."""
    known = load_erasures(stores)
    time, secret = max(now, known.latest + 1), known.secret or secrets.token_bytes(SECRET_BYTES)
    for first in range(0, len(keys), _KEYS_IN_A_RECORD):
        new = Erasures.of(keys[first : first + _KEYS_IN_A_RECORD], time, secret)
        for metadata in stores:
            metadata.save(f"{_PREFIX}{time}-{first}", new.to_bytes())
        known |= new
    return known
