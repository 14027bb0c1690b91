"""Tells the log of dead letters, at a bounded rate and without their records."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator

from streamgom.shuffle.dead_letters import DeadLetter

log = logging.getLogger(__name__)

QUIET_SECONDS = 30
_MOST_REASONS = 5


class DeadLetterLog:
    def __init__(self, topic: str) -> None:
        self._topic = topic
        self._counts = Counter[tuple[str, str]]()
        #: The partition and offset of each reason's first record.
        self._firsts: dict[tuple[str, str], tuple[int, int]] = {}
        self._logged_at = -math.inf

    def counting(self, dead_letters: Iterable[DeadLetter]) -> Iterator[DeadLetter]:
        for each in dead_letters:
            self._counts[each.outcome, each.reason] += 1
            self._firsts.setdefault((each.outcome, each.reason), (each.partition, each.offset))
            yield each

    def flush(self, now: float) -> None:
        """A line for each of the commonest reasons since the last lines, if those are old."""
        if not self._counts or now < self._logged_at + QUIET_SECONDS:
            return
        for (outcome, reason), count in self._counts.most_common(_MOST_REASONS):
            partition, offset = self._firsts[outcome, reason]
            log.warning(
                f"{count:,} {outcome} records went to the dead letters in {self._topic}: {reason}",
                extra={"partition": partition, "offset": offset},
            )
        self._counts, self._firsts, self._logged_at = Counter(), {}, now
