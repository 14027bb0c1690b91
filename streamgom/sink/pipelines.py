"""The pipelines that write to a store, so that two never store the results of the same events."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from streamgom.errors import StateError
from streamgom.model.advice import rebuild_command
from streamgom.model.stored import Fields, Items
from streamgom.sink.metadata import Metadata, RecordFormat

PIPELINE_CLAIM = RecordFormat(1)
_PREFIX = "pipeline-"


@dataclass(frozen=True)
class Claim:
    """A pipeline, and what it reads."""

    name: str
    token: str
    topic: str
    #: Empty where the brokers give topics no ids.
    topic_id: str
    #: Where it began to read each partition.
    origins: tuple[int, ...]
    #: Whether another pipeline has stopped, before the offsets at which this one began.
    follows: Callable[["Claim"], bool] = field(default=lambda _: False, compare=False)

    @property
    def file_prefix(self) -> str:
        return f"part-{self.token}-"

    def shares_input_with(self, other: "Claim") -> bool:
        if self.topic_id and other.topic_id:
            return self.topic_id == other.topic_id
        return self.topic == other.topic


_STORED = Fields(
    Claim,
    name="name",
    token="token",
    topic="topic",
    topic_id="topic_id",
    origins=("origins", Items()),
)


def admit(metadata: Metadata, claim: Claim, *, upserts: bool) -> None:
    """Record the pipeline, unless it would double the rows of another. Of two, the first stays."""
    own = _PREFIX + claim.token
    if (record := PIPELINE_CLAIM.load(metadata, own)) is None:
        _refuse_rivals(metadata, claim, upserts, before=float("inf"))
        record = {**_STORED.encode(claim), "time": time.time()}
        metadata.save(own, PIPELINE_CLAIM.pack(record))
    try:
        _refuse_rivals(metadata, claim, upserts, before=record["time"])
    except StateError:
        metadata.delete(own)
        raise


def has_pipelines(metadata: Metadata) -> bool:
    return bool(metadata.names(_PREFIX))


def forget_pipelines(metadata: Metadata) -> None:
    """Make way for the pipeline of a rebuild. Others are recorded again when they next start."""
    for name in metadata.names(_PREFIX):
        metadata.delete(name)


def _refuse_rivals(metadata: Metadata, claim: Claim, upserts: bool, before: float) -> None:
    for name in metadata.names(_PREFIX):
        if not (record := PIPELINE_CLAIM.load(metadata, name)) or record["time"] > before:
            continue
        other = _STORED.decode(record)
        if other.token == claim.token or not claim.shares_input_with(other):
            continue
        # From the same offsets come the same ids, and an upsert does not double those.
        if upserts and other.origins == claim.origins:
            continue
        if not claim.follows(other):
            which = "an earlier pipeline named" if other.name == claim.name else "the pipeline"
            raise StateError(
                f"{metadata.place} has the results of the topic {claim.topic} from {which} "
                f"{other.name}, and {claim.name} would double them. Name another destination; or "
                f"to replace that pipeline, stop it and run {rebuild_command()}"
            )
        metadata.delete(name)
