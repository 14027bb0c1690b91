"""The contract of a store that upserts: a row that is written again takes its own place."""

from abc import abstractmethod
from collections.abc import Collection

import pyarrow as pa

from streamgom.errors import UnavailableError
from streamgom.sink.base import Description, Sink, Store
from streamgom.sink.corrections import Corrections, Mentions
from streamgom.sink.description import DESTINATION, refuse_differences
from streamgom.sink.layout import Tuner
from streamgom.sink.pipelines import Claim, admit

#: A row does not tell who wrote it, so these records say that a service has, or a run that kept
#: no state.
BY_SERVICE, BY_PLAIN_RUN = "by-service", "by-plain-run"


class MissingError(UnavailableError):
    """A table is not there: it was dropped, or this node has not heard of it yet."""


class UpsertStore(Store):
    """Writes come in any order, and more than once. Of those for one id, this one stays:

    1. The one with the later time: a correction's `time`, or the `floor` of an upsert. At the same
       time, the upsert.
    2. Of upserts with one floor, the result that has got further, and then the final one.
    """

    #: Where it keeps rejected records, for the user. `None` if it keeps none.
    rejected_at: str | None = None

    @abstractmethod
    def upsert(self, rows: pa.Table, *, final: bool, floor: int) -> None:
        """Durable on return. Thread-safe."""

    @abstractmethod
    def correct(self, removed: pa.Table, added: pa.Table, time: int) -> None:
        """Delete results by their `id`, `key` and `start`, and write others, which are final."""

    @abstractmethod
    def reset(self, description: Description) -> None:
        """Remove every result and rejected record, and hold results of this kind from now on."""

    def make_room(self, description: Description, *, resetting: bool) -> None:
        """Before a run reads its input: refuse now what `prepare` or `reset` would refuse."""
        if not resetting and (held := self.describe()):
            refuse_differences(self.address, held.differences(description))

    def erase_traces(self, keys: Collection[str], time: int) -> None:
        """Remove what else it has of keys whose results are deleted, such as entries in indexes."""

    def put_rejected(self, rows: pa.Table) -> None:
        """Keep records with their `file`, `line`, `position`, `reason` and `record`."""

    def erase_rejected(self, mentions: Mentions, dry_run: bool) -> int:
        """Gives how many."""
        return 0

    def sink(
        self, description: Description, layout: Tuner | None = None, claim: Claim | None = None
    ) -> Sink:
        return _UpsertSink(self, description, claim)

    def holds_a_service(self) -> bool:
        return self.metadata.load(BY_SERVICE) is not None

    def holds_a_run(self) -> bool:
        return self.metadata.load(BY_PLAIN_RUN) is not None or super().holds_a_run()


class _UpsertSink(Sink):
    def __init__(self, store: UpsertStore, description: Description, claim: Claim | None) -> None:
        self._store, self._description, self._claim = store, description, claim
        self._prepare()
        self._floor = Corrections.of(store.metadata).floor

    def put(self, name: str, rows: pa.Table) -> None:
        self._upsert(rows, final=True)

    def put_open(self, rows: pa.Table) -> None:
        self._upsert(rows, final=False)

    def close(self) -> None:
        self._store.close()

    def _prepare(self) -> None:
        self._store.prepare(self._description)
        if self._claim:
            admit(self._store.metadata, self._claim, upserts=True)
        self._store.metadata.save(BY_SERVICE, DESTINATION.pack({}))

    def _upsert(self, rows: pa.Table, final: bool) -> None:
        store = self._store
        try:
            store.upsert(rows, final=final, floor=self._floor)
        except MissingError:
            if store.describe() is None:
                store.report_remade()
            self._prepare()
            store.upsert(rows, final=final, floor=self._floor)
