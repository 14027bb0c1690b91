"""How far an input partition has been read. It is the metadata of the partition's commit."""

from dataclasses import dataclass, field

from streamgom.consumers.clock import STORED_CLOCK, Clock
from streamgom.consumers.hot_keys import HotKeys
from streamgom.model.records import Account
from streamgom.model.stamps import START_MARK, Mark
from streamgom.model.stored import Fields, Format, Items
from streamgom.shuffle.commits import read_metadata

CONSUMER_COMMIT = Format(1)

#: For chunks that may still wait in reducers: the clock after each, and its bytes.
Ahead = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Progress:
    """Down to `epoch_done`, it follows from the records alone. The rest only advises."""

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

    idle: bool = False
    ahead: Ahead = ()
    hot: HotKeys = field(default_factory=HotKeys)

    @property
    def epoch(self) -> int:
        return self.mark[0]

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
    idle="idle",
    ahead=("ahead", Items(Items())),
    hot=("hot", Fields(HotKeys, events="events", counts=("counts", Items(Items())))),
)
