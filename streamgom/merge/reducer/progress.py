"""The metadata of a reducer's commit: where its checkpoint is, and how it stands, for `status`."""

from dataclasses import dataclass

from streamgom.merge.reducer.checkpoint import STORED_PLACE, Place
from streamgom.merge.reducer.reducer import Reducer
from streamgom.merge.reducer.watermarks import Activity
from streamgom.model.stored import Fields, Format
from streamgom.shuffle.commits import read_metadata

REDUCER_COMMIT = Format(1)


@dataclass(frozen=True)
class ReducerProgress:
    #: The token of the pipeline that it belongs to.
    pipeline: str
    #: The head of the checkpoint at the committed offset. The rest is newer than that.
    head: Place
    position: int
    watermark: int
    #: The input partition that holds the watermark back, and why it counts.
    slowest: int | None
    activity: Activity | None
    open_keys: int
    pending_events: int
    results: int
    unpublished: int
    late: int
    worst_delay: int

    @classmethod
    def of(cls, reducer: Reducer, pipeline: str, head: Place) -> "ReducerProgress":
        watermarks, merger, tally = reducer.watermarks, reducer.merger, reducer.tally
        slowest = watermarks.slowest()
        return cls(
            pipeline,
            head,
            reducer.offset,
            watermarks.watermark,
            slowest,
            None if slowest is None else watermarks.activity(slowest),
            merger.open_keys,
            reducer.pending_events,
            tally.results,
            max((outbox.rows for outbox in reducer.outboxes.values()), default=0),
            tally.late,
            tally.worst_delay,
        )

    def to_metadata(self) -> str:
        return REDUCER_COMMIT.to_json(_STORED.encode(self)).decode()

    @classmethod
    def from_metadata(cls, metadata: str) -> "ReducerProgress":
        return _STORED.decode(read_metadata(REDUCER_COMMIT, metadata, "reducers"))


_STORED = Fields(
    ReducerProgress,
    pipeline="pipeline",
    head=("head", STORED_PLACE),
    position="position",
    watermark="watermark",
    slowest="slowest",
    activity="activity",
    open_keys="open_keys",
    pending_events="pending_events",
    results="results",
    unpublished="unpublished",
    late="late",
    worst_delay="worst_delay",
)
