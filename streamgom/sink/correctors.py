"""The corrector for each kind of destination."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager

import pyarrow as pa

from streamgom.model.events import NEVER
from streamgom.sink import plain
from streamgom.sink.address import Address
from streamgom.sink.base import Description, Store, WriteOnlySink
from streamgom.sink.corrections import StoreCorrector, identities
from streamgom.sink.corrector import NO_RESULTS, Corrector, Erased
from streamgom.sink.metadata import Metadata
from streamgom.sink.publishing.contract import FileStore
from streamgom.sink.publishing.corrector import FileCorrector
from streamgom.sink.selection import Selection
from streamgom.sink.spool import replace_in
from streamgom.sink.upserting.contract import UpsertStore
from streamgom.sink.upserting.corrector import UpsertCorrector


@contextmanager
def open_corrector(store: Store, description: Description) -> Iterator[StoreCorrector]:
    """For a store that is prepared. It takes the lock, and finishes what a kill cut short."""
    with store.lock() as check:
        corrector: StoreCorrector
        if isinstance(store, FileStore):
            corrector = FileCorrector(store, description, check)
        else:
            assert isinstance(store, UpsertStore), "a store keeps one of the two contracts"
            corrector = UpsertCorrector(store, description, check)
        corrector.recover()
        yield corrector


class BlankCorrector(Corrector):
    """For a destination with nothing to read: a store that was never written, or a topic."""

    def __init__(self, address: Address, metadata: Metadata | None) -> None:
        self.address, self.metadata = address, metadata

    def read(self, selection: Selection) -> Iterator[pa.RecordBatch]:
        return iter(())

    def replace(self, removed: pa.Table, added: pa.Table) -> None:
        assert not len(added), f"{self.address} was opened without a description of its results"

    def erase(
        self,
        keys: Collection[str],
        mentions: Collection[str] | None = None,
        dry_run: bool = False,
        at: int = NEVER,
    ) -> Erased:
        return Erased(NO_RESULTS)

    def restart(self) -> None:
        pass


class WriteOnlyCorrector(BlankCorrector):
    """It is told the changes that a store was found to need."""

    def __init__(self, address: Address, sink: WriteOnlySink) -> None:
        super().__init__(address, None)
        self._sink = sink

    def replace(self, removed: pa.Table, added: pa.Table) -> None:
        replace_in(self._sink, removed, added)


class SplitCorrector(Corrector):
    """Stores that between them hold every result once. `split` says which gets a new one."""

    def __init__(
        self,
        stores: Mapping[str, Corrector],
        split: Callable[[pa.RecordBatch], Mapping[str, pa.RecordBatch]],
    ) -> None:
        self.stores, self._split = stores, split
        first = next(iter(stores.values()))
        self.address, self.metadata = first.address, first.metadata

    def read(self, selection: Selection) -> Iterator[pa.RecordBatch]:
        for store in self.stores.values():
            yield from store.read(selection)

    def replace(self, removed: pa.Table, added: pa.Table) -> None:
        """Reducers change stores one by one, so a result of a period may be in any of them."""
        shares = self._split(plain.one_batch(added)) if len(added) else {}
        touched = identities(removed, added)
        # Those that gain rows go first, so that a kill between two stores loses none.
        for name in sorted(self.stores, key=lambda name: name not in shares):
            share = pa.Table.from_batches([shares[name]]) if name in shares else added[:0]
            self.stores[name].replace(touched, share)

    def erase(
        self,
        keys: Collection[str],
        mentions: Collection[str] | None = None,
        dry_run: bool = False,
        at: int = NEVER,
    ) -> Erased:
        parts = [store.erase(keys, mentions, dry_run, at) for store in self.stores.values()]
        results = pa.concat_tables([part.results for part in parts])
        unreached = tuple(place for part in parts for place in part.unreached)
        return Erased(results, sum(part.rejected for part in parts), unreached)

    def restart(self) -> None:
        for store in self.stores.values():
            store.restart()
