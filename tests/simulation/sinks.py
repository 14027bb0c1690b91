"""Sinks in memory that fail halfway, and that refuse a repeat unless it is the same."""

from streamgom.errors import UnavailableError
from streamgom.sink.base import Sink
from streamgom.sink.routing import Routing, change_to
from tests.simulation.scheduler import CURRENT


def by_id(rows):
    return sorted(rows, key=lambda row: row["id"])


class Table(Sink):
    """Upserts by id, as Cassandra does."""

    def __init__(self):
        self.final, self.open, self.down = {}, {}, False

    def put(self, name, rows):
        for row in rows.to_pylist():
            if self.down or CURRENT.get().unlucky():
                raise UnavailableError("the table took only some rows")
            assert self.final.setdefault(row["id"], row) == row, "a final row changed"

    def put_open(self, rows):
        self.open |= {row["id"]: row for row in rows.to_pylist()}

    def rows(self):
        return by_id(self.final.values())


class Folder(Sink):
    """A row in two files is there twice."""

    batched = True

    def __init__(self):
        self.files, self.down = {}, False

    def put(self, name, rows):
        if self.down or CURRENT.get().unlucky():
            raise UnavailableError("the disk is full")
        content = by_id(rows.to_pylist())
        assert self.files.setdefault(name, content) == content, f"the file {name} changed"
        if CURRENT.get().unlucky():
            raise UnavailableError("the file is there, but the answer was lost")

    def rows(self):
        return by_id(row for rows in self.files.values() for row in rows)


class Stores:
    """Both sinks take every row, or with a `period` one does, and the choice keeps changing."""

    def __init__(self, sinks, dice, period=None):
        self.sinks, self._dice, self._period = sinks, dice, period
        self.first = Routing.always(*([dice.choice(list(sinks))] if period else sinks))

    def restore(self, text):
        return Routing.from_text(text) if self._period else self.first

    def review(self, routing, now):
        if self._dice.random() < 0.1:
            return change_to(self._dice.choice(list(self.sinks)), self._period)
        return None
