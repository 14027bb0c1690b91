"""How far an input partition has been read. It is the metadata of the partition's commit."""

from dataclasses import dataclass, field
from statistics import median_high
from typing import NamedTuple

import numpy as np

from streamgom.consumers.clock import STORED_CLOCK, Clock, Jump
from streamgom.consumers.horizon import STORED_HORIZON, Evidence, Horizon
from streamgom.consumers.hot_keys import HotKeys
from streamgom.model.events import BEFORE_ALL
from streamgom.model.records import Account
from streamgom.model.stamps import START_MARK, Mark
from streamgom.model.stored import Fields, Format, Items
from streamgom.shuffle.commits import read_metadata

CONSUMER_COMMIT = Format(2)

#: For chunks that may still wait in reducers: the clock after each, and its bytes.
Ahead = tuple[tuple[int, int], ...]


class Fingerprint(NamedTuple):
    """A record that was read. A log that has another at its offset is another log."""

    offset: int
    checksum: int


@dataclass(frozen=True)
class Progress:
    """Down to `horizon`, it follows from the records and the horizons. The rest only advises."""

    #: The token of the pipeline that it belongs to.
    pipeline: str
    offset: int
    clock: Clock = field(default_factory=Clock)
    account: Account = field(default_factory=Account)
    #: The latest stamp of replay, how many partitions its epoch writes, and the last one finished.
    mark: Mark = START_MARK
    epoch_partitions: int = 0
    released: int = -1
    #: Whether the last record finished an epoch, so that no silence is needed to be idle.
    epoch_done: bool = False
    #: The rejected records that were from the future, and the late ones that went to repair.
    future: int = 0
    repairable: int = 0
    last_read: Fingerprint | None = None
    horizon: Horizon = field(default_factory=Horizon)

    idle: bool = False
    #: Whether its latest records held no event that was on time.
    eventless: bool = False
    #: Whether its latest events were stamped with the present when they came.
    in_step: bool = False
    #: How far reducers were told that it is, if it is so thin that its clock trails.
    thin_clock: int = BEFORE_ALL
    jump: Jump | None = None
    #: The wall times at which its clock last moved, and at which it last had an event.
    clock_moved_at: int | None = None
    event_at: int | None = None
    ahead: Ahead = ()
    hot: HotKeys = field(default_factory=HotKeys)

    @property
    def epoch(self) -> int:
        return self.mark[0]

    @property
    def time(self) -> int:
        """The clock, as far as the present allows."""
        return min(self.clock.time, self.horizon.ceiling)

    @property
    def evidence(self) -> Evidence:
        return Evidence(self.clock, self.horizon.guarded, self.in_step)

    def watermark(self, lateness: int) -> int:
        return max(BEFORE_ALL, self.time - lateness)

    def stranded(self, lateness: int) -> bool:
        """Whether most recent events are late, and would not be but for the jump."""
        usual = np.array([median_high(self.clock.stamps)])
        is_late = usual[0] < self.watermark(lateness)
        return bool(is_late and self.jump and self.jump.passed_over(usual, lateness)[0])

    def to_metadata(self) -> str:
        return CONSUMER_COMMIT.to_json(_STORED.encode(self)).decode()

    @classmethod
    def from_commit(cls, offset: int, metadata: str) -> "Progress":
        return _STORED.decode(read_metadata(CONSUMER_COMMIT, metadata, "consumers"), offset=offset)


_STORED = Fields(
    Progress,
    pipeline="pipeline",
    clock=("clock", STORED_CLOCK),
    account=(
        "account",
        Fields(Account, events="events", filtered="filtered", late="late", rejected="rejected"),
    ),
    mark=("mark", Items()),
    epoch_partitions="wave_partitions",
    released="released",
    epoch_done="resting",
    future="future",
    repairable="repairable",
    last_read=("last_read", Items(kind=Fingerprint._make)),
    horizon=("horizon", STORED_HORIZON),
    idle="idle",
    eventless="eventless",
    in_step="in_step",
    thin_clock="thin_clock",
    jump=("jump", Items(kind=Jump._make)),
    clock_moved_at="clock_moved_at",
    event_at="event_at",
    ahead=("ahead", Items(Items())),
    hot=("hot", Fields(HotKeys, events="events", counts=("counts", Items(Items())))),
)
