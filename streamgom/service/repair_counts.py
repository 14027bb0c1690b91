"""What has become of the late events, from the commits of the three groups."""

from collections.abc import Iterable
from dataclasses import dataclass

from streamgom.consumers.progress import Progress
from streamgom.kafka.groups import Commit
from streamgom.merge.reducer.progress import ReducerProgress
from streamgom.model.stored import Fields, Format
from streamgom.shuffle.commits import read_metadata

REPAIRER_COMMIT = Format(1)


@dataclass(frozen=True)
class RepairerProgress:
    """The metadata of the repairer's commit. It only informs: the history says what is to do."""

    #: The token of the pipeline that it belongs to.
    pipeline: str
    #: Of the late events that reducers took in.
    repaired: int = 0
    too_old: int = 0

    def to_metadata(self) -> str:
        return REPAIRER_COMMIT.to_json(_STORED.encode(self)).decode()

    @classmethod
    def from_commit(cls, commit: Commit | None, pipeline: str) -> "RepairerProgress":
        if commit is not None:
            found = _STORED.decode(read_metadata(REPAIRER_COMMIT, commit.metadata, "repairers"))
            if found.pipeline == pipeline:
                return found
        return cls(pipeline)


_STORED = Fields(RepairerProgress, pipeline="pipeline", repaired="repaired", too_old="too_old")


@dataclass(frozen=True)
class RepairCounts:
    """The three add up to the late events of the account."""

    repaired: int
    waiting: int
    too_old: int

    @classmethod
    def of(
        cls,
        progresses: list[Progress],
        reducers: Iterable[ReducerProgress],
        repairer: Commit | None,
    ) -> "RepairCounts":
        shards = list(reducers)
        late = sum(each.account.late for each in progresses) + sum(each.late for each in shards)
        within = sum(p.repairable for p in progresses) + sum(each.repairable for each in shards)
        done = RepairerProgress.from_commit(repairer, progresses[0].pipeline)
        repaired = done.repaired + sum(each.booked for each in shards)
        too_old = late - within + done.too_old
        repaired = max(0, min(repaired, late - too_old))
        return cls(repaired, max(0, late - too_old - repaired), too_old)
