"""What results topics are owed. A topic cannot be read back, so it hears of one store's changes.

The ids are logged before that store changes, and the log is deleted once every topic has heard.
After a kill in between, the topics are told how those ids stand in the store now.
"""

from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from streamgom.merge.packing import pack, unpack
from streamgom.model.arrays import as_numpy, concat, null_batch
from streamgom.model.stored import Format
from streamgom.shuffle.frames import frame, unframe
from streamgom.sink.corrector import IDENTITY, Corrector
from streamgom.sink.selection import Selection

OWED = Format(1)
_IDS, _HEAD = "owed-ids", "owed"


class ResultsTopics:
    def __init__(self, correctors: Sequence[Corrector], schema: pa.Schema) -> None:
        self._topics = [each for each in correctors if not each.readable]
        self._schema = schema
        stores = [each for each in correctors if each.readable and not each.holds_events]
        # Like a topic, Cassandra gets each row at once, so a lost checkpoint costs both the same.
        stores.sort(key=lambda store: store.address.kind != "cassandra")
        #: The store whose changes they hear. With none, a topic stands for an empty store.
        self.leader = next(iter(stores + self._topics)) if self._topics else None

    def replace(self, removed: pa.Table, added: pa.Table) -> None:
        """In the leader, and then in every topic."""
        assert self.leader
        if (metadata := self.leader.metadata) is None:
            self._tell(removed, added)
            return
        places = pa.concat_tables([removed.select(IDENTITY.names), added.select(IDENTITY.names)])
        # A large record is not written atomically, so a small one says that it is whole.
        metadata.save(_IDS, pack({"ids": concat(places.to_batches())}))
        metadata.save(_HEAD, frame(OWED, {}))
        self.leader.replace(removed, added)
        self._tell(removed, added)
        metadata.delete(_HEAD)
        metadata.delete(_IDS)

    def withdraw(self, keys: Collection[str], at: int) -> None:
        """Tell the topics that the keys' results are gone, while the leader still has them."""
        if self.leader is not None:
            results = self.leader.erase(keys, dry_run=True, at=at).results
            self._tell(results, pa.table(null_batch(self._schema)))

    def catch_up(self) -> None:
        if self.leader is None or (metadata := self.leader.metadata) is None:
            return
        if (head := metadata.load(_HEAD)) is not None:
            unframe(OWED, head, f"{self.leader.address}: {_HEAD}")
            owed = unpack(metadata.load(_IDS) or b"")["ids"]
            starts, keys = as_numpy(owed["start"]), frozenset(owed["key"].to_pylist())
            near = Selection(
                keys=keys, since=int(starts.min()), until=int(starts.max()) + 1, final_only=True
            )
            found = [r.filter(pc.is_in(r["id"], owed["id"])) for r in self.leader.read(near)]
            stored = concat(found) if found else null_batch(self._schema)
            gone = owed.filter(pc.invert(pc.is_in(owed["id"], stored["id"])))
            self._tell(pa.table(gone), pa.table(stored))
            metadata.delete(_HEAD)
        metadata.delete(_IDS)

    def _tell(self, removed: pa.Table, added: pa.Table) -> None:
        for topic in self._topics:
            topic.replace(removed, added)
