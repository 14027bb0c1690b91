"""Problems that show only when a pipeline's status is compared with an earlier one."""

from collections import deque
from collections.abc import Iterator

from streamgom.config import Config
from streamgom.problems import Kind, Problem
from streamgom.service.status import Status

#: Looks this far apart are compared.
SPAN_SECONDS = 30
_FEWEST_RECORDS = 20


class Trends:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._looks: deque[tuple[float, Status]] = deque()

    def add(self, now: float, status: Status) -> list[Problem]:
        """`now` is in seconds, on any steady clock."""
        self._looks.append((now, status))
        while len(self._looks) > 1 and now - self._looks[1][0] >= SPAN_SECONDS:
            self._looks.popleft()
        then, before = self._looks[0]
        if now - then < SPAN_SECONDS:
            return []
        # A stall is not reported beside the problem that causes it.
        causes = {each.kind for each in status.problems if each.kind.severity == "critical"}
        stalls = () if causes - {Kind.STALLED} else _stalls(before, status)
        return [*stalls, *self._set_aside(before, status)]

    def _set_aside(self, before: Status, now: Status) -> Iterator[Problem]:
        new = {outcome: count - before.account[outcome] for outcome, count in now.account.items()}
        cures = {"rejected": "Each has its reason; check [input] against what the producers send"}
        if now.lateness_needed and not self._config.repair.within:
            cures["late"] = f'lateness = "{now.lateness_needed}" would keep them, as would [repair]'
        for outcome, cure in cures.items():
            if 2 * new[outcome] > new["read"] >= _FEWEST_RECORDS:
                yield Problem(
                    Kind.SET_ASIDE,
                    f"{new[outcome]:,} of the latest {new['read']:,} records were {outcome}, and "
                    f"are in the topic {now.dead_letters}. {cure}",
                )


def _stalls(before: Status, now: Status) -> Iterator[Problem]:
    for old, new in zip(before.reducers, now.reducers, strict=False):
        if old.lag and old.position == new.position:
            yield Problem(
                Kind.STALLED,
                f"reducer {new.reducer} has {new.lag:,} records waiting, and has merged none for "
                f"{SPAN_SECONDS} s. It may be saving or loading a large state, or waiting for a "
                "slow sink; if its log and metrics show neither, restart it",
            )
            return
    pairs = list(zip(before.partitions, now.partitions, strict=False))
    stuck = [new for old, new in pairs if old.lag and old.offset == new.offset]
    # A partition that is ahead of the others is paused on purpose.
    if any(old.offset != new.offset for old, new in pairs):
        slowest = now.held_back_by.partition if now.held_back_by else None
        stuck = [each for each in stuck if each.partition == slowest]
    for each in stuck[:1]:
        yield Problem(
            Kind.STALLED,
            f"input partition {each.partition} has {each.lag:,} records waiting at offset "
            f"{each.offset}, and none was read for {SPAN_SECONDS} s. A producer may have left a "
            "transaction open, which `kafka-transactions.sh find-hanging` shows; if not, check "
            "the partition's leader, and restart the consumer",
        )
