"""The metadata of a reducer's commit: where its checkpoint is, and how it stands, for `status`."""

from dataclasses import dataclass, replace

from streamgom.merge.reducer.checkpoint import STORED_PLACE, Place
from streamgom.merge.reducer.reducer import Reducer
from streamgom.merge.reducer.watermarks import Activity
from streamgom.model.events import BEFORE_ALL
from streamgom.model.job import Job
from streamgom.model.stored import Fields, Format
from streamgom.shuffle.commits import read_metadata

REDUCER_COMMIT = Format(2)


@dataclass(frozen=True)
class ReducerProgress:
    #: The token of the pipeline that it belongs to.
    pipeline: str
    #: The head of the checkpoint at the committed offset.
    head: Place

    # These may be newer than the checkpoint.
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
    duplicates: int = 0
    #: The events behind the watermark that went to repair, and the late events that it booked.
    repairable: int = 0
    booked: int = 0

    # These are the checkpoint's, so no restart takes them back.
    #: Every result whose deadline is before this time is in all sinks.
    settled: int = BEFORE_ALL
    #: Whether all results are, and no event has come since.
    closed: bool = False
    #: The time of the latest erasure that it has applied.
    erased_until: int = BEFORE_ALL
    #: The late events that it has kept for the repairer.
    taken_in: int = 0

    @classmethod
    def of(cls, reducer: Reducer, pipeline: str, head: Place) -> "ReducerProgress":
        """For a reducer that has read nothing since the checkpoint."""
        watermarks, merger, tally = reducer.watermarks, reducer.merger, reducer.tally
        slowest = watermarks.slowest()
        return cls(
            pipeline,
            head,
            position=reducer.offset,
            watermark=watermarks.watermark,
            slowest=slowest,
            activity=None if slowest is None else watermarks.activity(slowest),
            open_keys=merger.open_keys,
            pending_events=reducer.pending_events,
            results=tally.results,
            unpublished=max((outbox.rows for outbox in reducer.outboxes.values()), default=0),
            late=tally.late,
            worst_delay=tally.worst_delay,
            duplicates=merger.duplicates,
            repairable=tally.repairable,
            booked=tally.booked,
            settled=reducer.settled,
            closed=reducer.closed,
            erased_until=reducer.intake.erased_until,
            taken_in=tally.taken_in,
        )

    @property
    def holds_nothing(self) -> bool:
        return not self.open_keys + self.pending_events + self.unpublished

    def stored_until(self, job: Job) -> int:
        """A rebuild may replace the results whose deadline is before this time."""
        if self.closed:
            # What it has yet to read is at the watermark or later.
            return max(self.settled, self.watermark + (job.longest_pause or 0))
        if self.settled == BEFORE_ALL and not self.unpublished:
            return self.watermark  # an earlier release's commit does not say
        return self.settled

    def updated(self, reducer: Reducer) -> "ReducerProgress":
        """For a reducer that has read on since the checkpoint."""
        return replace(
            self.of(reducer, self.pipeline, self.head),
            settled=self.settled,
            closed=self.closed and reducer.closed and reducer.tally.results == self.results,
            erased_until=self.erased_until,
            taken_in=self.taken_in,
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
    duplicates="duplicates",
    repairable="repairable",
    booked="booked",
    settled="settled",
    closed="closed",
    erased_until="erased_until",
    taken_in="taken_in",
)
