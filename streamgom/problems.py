"""What is wrong in this process now, with its cause and its cure.

One `report` reaches the log at once. In the service it also reaches `status`, the metric
`streamgom_problem` and an alert, through `service/monitor.py`. Any thread may call it.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

log = logging.getLogger(__name__)

#: A problem that goes on is logged again this often.
REMINDER_SECONDS = 300
#: How long something that happened once stays in `status`.
EVENT_SECONDS = 900
#: A failure that is retried is a problem once it has gone on for this long.
GRACE_SECONDS = 10
#: Longer than one attempt and the pause after it.
_BETWEEN_ATTEMPTS_SECONDS = 60
_MOST_OF_A_KIND = 4


class Kind(StrEnum):
    """The gravest first. The values are released, as a metric's label."""

    STOPPED = "stopped"
    TOPIC_LOST = "topic_lost"
    # A role that waits for a server has not joined its group, so this is the cause of the next.
    UNAVAILABLE = "unavailable"
    NO_WORKERS = "no_workers"
    STALLED = "stalled"
    CLOCK_JUMPED = "clock_jumped"
    CLOCK_STOPPED = "clock_stopped"
    REPLAY_FAILED = "replay_failed"

    FUTURE_STAMPS = "future_stamps"
    INPUT_AHEAD = "input_ahead"
    INPUT_SKIPPED = "input_skipped"
    SET_ASIDE = "set_aside"
    STORAGE_REMADE = "storage_remade"
    TOPIC_SETTINGS = "topic_settings"
    FILES_REFUSED = "files_refused"
    REPAIR_BEHIND = "repair_behind"
    REPAIR_TOO_OLD = "repair_too_old"

    @property
    def severity(self) -> str:
        """Under a `warning`, results still come."""
        kinds = list(Kind)
        return "critical" if kinds.index(self) < kinds.index(Kind.FUTURE_STAMPS) else "warning"


@dataclass(frozen=True)
class Problem:
    kind: Kind
    #: The place, the cause and the cure. It shows no key and no record.
    message: str


def first_few(problems: Iterable[Problem]) -> list[Problem]:
    """The gravest first, with no repeats and only a few of each kind."""
    distinct = list(dict.fromkeys(problems))
    by_kind = ([each for each in distinct if each.kind == kind] for kind in Kind)
    return [problem for same in by_kind for problem in same[:_MOST_OF_A_KIND]]


@dataclass
class _Entry:
    problem: Problem
    until: float
    logged_at: float


class Problems:
    """A kind has one problem for each thing that it is `about`, such as a partition or a sink."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._entries: dict[tuple[Kind, object], _Entry] = {}
        self._found: dict[object, set[tuple[Kind, Any]]] = {}
        self._lock = threading.Lock()

    def report(
        self, kind: Kind, message: str, about: object = None, seconds: float = EVENT_SECONDS
    ) -> None:
        """It lasts for `seconds`, or until it is resolved. Repeats cost little, and renew it."""
        with self._lock:
            now, earlier = self._clock(), self._entries.get((kind, about))
            logged_at = earlier.logged_at if earlier and now < earlier.until else -math.inf
            due = now - logged_at >= REMINDER_SECONDS
            entry = _Entry(Problem(kind, message), now + seconds, now if due else logged_at)
            self._entries[kind, about] = entry
        if due:
            level = logging.ERROR if kind.severity == "critical" else logging.WARNING
            log.log(level, message, extra={"problem": kind.value})

    def resolve(self, kind: Kind, about: object = None) -> None:
        with self._lock:
            self._entries.pop((kind, about), None)

    def replace(self, about: object, problems: Sequence[Problem], seconds: float) -> None:
        """Report these, and resolve any others that the last call with this `about` reported."""
        keys = set()
        for number, problem in enumerate(problems):
            rank = sum(each.kind == problem.kind for each in problems[:number])
            self.report(problem.kind, problem.message, (about, rank), seconds)
            keys.add((problem.kind, (about, rank)))
        for key in self._found.get(about, set()) - keys:
            self.resolve(*key)
        self._found[about] = keys

    def current(self) -> list[Problem]:
        with self._lock:
            now = self._clock()
            self._entries = {key: e for key, e in self._entries.items() if now < e.until}
            return list(dict.fromkeys(entry.problem for entry in self._entries.values()))

    @contextmanager
    def retrying(self) -> Iterator[Callable[[Exception], None]]:
        """Around a retried call. Gives a function to call with each failure."""
        began, call = self._clock(), object()

        def failed(error: Exception) -> None:
            if self._clock() - began >= GRACE_SECONDS:
                message = (
                    f"{str(error).rstrip('.')}. The work waits, and goes on once that is mended"
                )
                self.report(Kind.UNAVAILABLE, message, call, _BETWEEN_ATTEMPTS_SECONDS)

        try:
            yield failed
        finally:
            self.resolve(Kind.UNAVAILABLE, call)


#: Like the log and the metrics, it belongs to the process.
PROBLEMS = Problems()
