"""How far an input partition has been read. It is the metadata of the partition's commit."""

from dataclasses import dataclass, field

import orjson

from streamgom.consumers.clock import Clock
from streamgom.consumers.hot_keys import HotKeys
from streamgom.model.records import Account
from streamgom.model.stamps import START_MARK, Mark
from streamgom.shuffle.wire import VERSION, read_metadata

#: For chunks that may still wait in reducers: the clock after each, and its bytes.
Ahead = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Progress:
    """Down to `resting`, it follows from the partition's records alone. The rest only advises."""

    #: The token of the pipeline that it belongs to.
    pipeline: str
    offset: int
    clock: Clock = field(default_factory=Clock)
    account: Account = field(default_factory=Account)
    #: The latest stamp of replay, how many partitions its wave writes, and the last finished wave.
    mark: Mark = START_MARK
    wave_partitions: int = 0
    released: int = -1
    #: Whether the last record finished a wave, so that no silence is needed to be idle.
    resting: bool = False

    idle: bool = False
    ahead: Ahead = ()
    hot: HotKeys = field(default_factory=HotKeys)

    @property
    def wave(self) -> int:
        return self.mark[0]

    def to_metadata(self) -> str:
        fields = {name: value for name, value in vars(self).items() if name != "offset"}
        return orjson.dumps({"v": VERSION, **fields}).decode()

    @classmethod
    def from_commit(cls, offset: int, metadata: str) -> "Progress":
        fields = read_metadata(metadata, "an offset of the consumers' group")
        clock, hot = fields["clock"], fields["hot"]
        fields |= {
            "clock": Clock(clock["time"], tuple(clock["stamps"]), clock["worst_delay"]),
            "account": Account(**fields["account"]),
            "mark": tuple(fields["mark"]),
            "ahead": tuple(map(tuple, fields["ahead"])),
            "hot": HotKeys(hot["events"], tuple(map(tuple, hot["counts"]))),
        }
        return cls(offset=offset, **fields)
