"""The simulator's destinations. They fail halfway, and refuse a repeat unless it is the same."""

from contextlib import ExitStack, contextmanager

import pyarrow as pa

from streamgom.errors import UnavailableError
from streamgom.sink.base import Description, Sink
from streamgom.sink.correctors import SplitCorrector, open_corrector
from streamgom.sink.routing import EVENTS, Routing, change_to
from tests.simulation.scheduler import CURRENT
from tests.simulation.stores import MemoryFolder, MemoryTable

#: The stores hold whatever the simulated job gives.
ANYTHING = Description("simulated", pa.schema([]), {}, {})


def by_id(rows):
    return sorted(rows, key=lambda row: row["id"])


class _Destination:
    def __init__(self, store):
        self.store, self.down, self._opening = store, False, False
        store.fault = self._fault

    def sink(self):
        """A sink for one process."""
        self._opening = True
        sink = _Checked(self, self.store.sink(ANYTHING))
        self._opening = False
        return sink

    def _fault(self):
        process = CURRENT.get(None)
        if process and not self._opening and (self.down or process.unlucky()):
            raise UnavailableError(f"the {self.store.address.name} took only a part of the request")


class Table(_Destination):
    """Upserts by id, as Cassandra does."""

    def __init__(self):
        super().__init__(MemoryTable("table"))
        #: Each open result as it was last shown.
        self.open = {}

    @property
    def final(self):
        return {row["id"]: row for _, final, row in self.store.cells.values() if final and row}

    def rows(self):
        return by_id(self.final.values())

    def check(self, name, rows):
        for row in rows:
            _, final, held = self.store.cells.get(row["id"], (None, False, None))
            assert not final or held == row, "a final row changed"


class Folder(_Destination):
    """A row in two files is there twice."""

    def __init__(self):
        super().__init__(MemoryFolder("folder"))
        self._first_puts = {}

    @property
    def files(self):
        files = {}
        for file, rows in self.store.tables.items():
            files[file.name] = by_id([*files.get(file.name, []), *rows.to_pylist()])
        return files

    def rows(self):
        return by_id(row for rows in self.store.tables.values() for row in rows.to_pylist())

    def check(self, name, rows):
        content = by_id(rows)
        assert self._first_puts.setdefault(name, content) == content, f"the file {name} changed"


class _Checked(Sink):
    def __init__(self, destination, sink):
        self._destination, self._sink, self.batched = destination, sink, sink.batched

    def put(self, name, rows):
        if not self._destination.store.corrected:
            self._destination.check(name, rows.to_pylist())
        self._sink.put(name, rows)

    def put_open(self, rows):
        self._sink.put_open(rows)
        self._destination.open |= {row["id"]: row for row in rows.to_pylist()}


class Stores:
    """Both sinks take every row, or with a `period` one does, and the choice keeps changing."""

    def __init__(self, sinks, dice, period=None):
        self.sinks = {name: destination.sink() for name, destination in sinks.items()}
        self.metadatas = [destination.store.metadata for destination in sinks.values()]
        self.metadata = self.metadatas[0]
        self._routed, self._dice, self._period = [n for n in sinks if n != EVENTS], dice, period
        self.first = Routing.always(*([dice.choice(self._routed)] if period else self._routed))

    def restore(self, text):
        return Routing.from_text(text) if self._period else self.first

    def review(self, routing, now):
        if self._dice.random() < 0.1:
            return change_to(self._dice.choice(self._routed), self._period)
        return None


@contextmanager
def open_correctors(sinks, description, events=None, period=None):
    """As `queries.correcting.open_correctors`. With a `period`, the stores count as one."""
    with ExitStack() as stack:
        opened = {
            name: stack.enter_context(
                open_corrector(destination.store, events if name == EVENTS else description)
            )
            for name, destination in sinks.items()
        }
        labelled = [opened.pop(EVENTS)] if EVENTS in opened else []
        for corrector in labelled:
            corrector.holds_events = True
        if period:
            first = next(iter(opened))
            yield [SplitCorrector(opened, lambda rows: {first: rows}), *labelled]
        else:
            yield [*opened.values(), *labelled]
