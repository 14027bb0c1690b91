"""What a rebuild leaves in the history, so that repairs can go on after it."""

from collections.abc import Callable
from threading import Lock

from streamgom.changes.history import History
from streamgom.changes.recomputed import Recomputed
from streamgom.config.base import micros
from streamgom.config.repair import RepairSettings
from streamgom.correct.cutoffs import before_stretches_reaching
from streamgom.merge.merge import merge
from streamgom.model.events import BEFORE_ALL, Mask
from streamgom.model.lists import Lists

Write = Callable[[Lists], None]


class HistoryKeeper:
    """Gives repairs the events that a late one, from `since` on, could join. Thread-safe."""

    def __init__(self, made: Recomputed, since: int, write: Write) -> None:
        self._made, self._write = made, write
        self._cutoffs = before_stretches_reaching(made, since)
        self._held: list[Lists] = []
        self._lock = Lock()

    def add(self, events: Lists) -> None:
        if len(events := self._cutoffs.events_after(self._made.job, events)):
            events = events.compact()
            with self._lock:
                self._held.append(events)
                if sum(each.nbytes for each in self._held) > self._made.budget:
                    self.flush()

    def flush(self) -> None:
        held, self._held = self._held, []
        if held:
            self._write(merge(held))


def keeper_for(
    made: Recomputed, settings: RepairSettings, watermark: int, write: Write
) -> HistoryKeeper | None:
    """`None` where nothing is repaired."""
    if settings.within is None or made.job.longest_pause is None:
        return None
    return HistoryKeeper(made, max(BEFORE_ALL, watermark - micros(settings.within)), write)


def as_new_history(history: History, marks_from: int) -> Write:
    """Results that are closed ahead of the watermark are marked, as more may join them."""

    def write(events: Lists) -> None:
        history.add(events)
        if len(recent := events.split(marks_from)[1]):
            history.mark(recent)

    return write


def as_late_events(history: History, from_files: Callable[[Lists], Mask]) -> Write:
    """A running service's history has the topic's events. The files' are late to it."""
    return lambda events: history.add_late(events.filter(from_files(events)))
